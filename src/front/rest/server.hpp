#pragma once

#include "front/rest/front.hpp"

namespace hutch::rest {

/// Serves until SIGTERM or SIGINT, and then lets the requests under way finish.
Result<> serve(Settings settings, std::span<const FrontMaker> makers);

}  // namespace hutch::rest
