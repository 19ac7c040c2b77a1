#pragma once

#include "storage/images/draft.hpp"

namespace hutch::images {

/// Makes an imported image ready for sessions. It looks up the image's user, and adds a small layer
/// beneath the image's own and one above them. Those hold the places that hutch mounts on, the
/// names of the sandbox's network, `sudo` and settings for apt.
Result<> add_fittings(Draft& draft, Record& record);

}  // namespace hutch::images
