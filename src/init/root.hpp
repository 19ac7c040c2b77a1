#pragma once

#include "base/wire/plan.hpp"

namespace hutch::init {

/// What the root is built from.
struct Sources {
  std::vector<sys::Fd> of_nodes;
  std::vector<sys::Fd> layers;
  sys::Fd overlay;  ///< If the host has mounted the layers.
};

/// A detached mount for each node that comes from the host, by the node's index.
Result<Sources> open_sources(const wire::Plan& plan, std::vector<sys::Fd> fds);

struct Roots {
  sys::Fd session;
  sys::Fd monitor;  ///< Empty unless the plan has one. The session's root is then inside it.
};

/// Carries out the plan's nodes on an empty tmpfs.
Result<Roots> build_roots(const wire::Plan& plan, Sources sources);

/// Makes it the root, and lets go of the host's.
Result<> enter_root(const sys::Fd& root);

/// Makes it read-only. The mounts on it keep their own flags.
Result<> seal_root(const wire::Plan& plan, const sys::Fd& root);

}  // namespace hutch::init
