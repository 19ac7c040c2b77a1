#pragma once

#include <span>

#include "isolation/cgroup/place.hpp"
#include "isolation/namespaces/layout.hpp"

/// A sandbox's /sys. It is read-only, and has only what programs size themselves by.
namespace hutch::isolation::namespaces {

/// The machine's processors.
void add_processors(Layout& layout, Profile profile);

/// The session's own cgroups, where a container has its own. Returns what
/// `wire::Plan::cgroup_links` is to be.
Result<std::string> add_cgroups(Layout& layout, std::span<const cgroup::Node> work, bool unified);

}  // namespace hutch::isolation::namespaces
