#pragma once

#include <span>

#include "base/wire/messages.hpp"
#include "init/trusted.hpp"

namespace hutch::init {

struct SpawnFailure {
  wire::Report::Step step;
  int error;
};

/// Starts a command's main process in its cgroup. If `traced`, it is stopped as its program begins.
tl::expected<pid_t, SpawnFailure> spawn(const wire::Start& start, std::span<const sys::Fd> fds,
                                        bool traced, const Trusted& trusted);

}  // namespace hutch::init
