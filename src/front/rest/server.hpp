#pragma once

#include "front/rest/settings.hpp"

namespace hutch::rest {

/// Serves until SIGTERM or SIGINT, and then lets the requests under way finish.
Result<> serve(Settings settings);

}  // namespace hutch::rest
