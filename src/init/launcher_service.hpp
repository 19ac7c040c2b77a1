#pragma once

#include "base/sys/dir.hpp"

namespace hutch::init {

/// Stays in the systemd scope that this process was started in, and starts `program` there for each
/// `wire::Launch` that comes to the socket at `path`. The caller exits, and a child does the work.
/// That closes its standard error once it listens, and returns when the scope is out of use.
Result<> serve_launches(const std::string& program, const std::string& path);

}  // namespace hutch::init
