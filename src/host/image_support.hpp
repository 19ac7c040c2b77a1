#pragma once

#include "hutch/host.hpp"

namespace hutch::host {

/// How this home runs images, what it cannot do, and the fixes. It never fails, since a host that
/// cannot run images is still good for everything else.
std::string describe_image_support(Host host);

}  // namespace hutch::host
