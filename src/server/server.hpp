#pragma once

#include "server/settings.hpp"

namespace hutch::server {

/// Serves until SIGTERM or SIGINT, and then lets the requests under way finish.
Result<> serve(Settings settings);

}  // namespace hutch::server
