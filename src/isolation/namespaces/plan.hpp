#pragma once

#include "isolation/cgroup/place.hpp"
#include "isolation/namespaces/layout.hpp"
#include "policy/syscalls/compile.hpp"

/// From a blueprint to init's plan. Each function adds the descriptors that it needs to `fds`.
namespace hutch::isolation::namespaces {

/// `work` is the sandbox's cgroups.
Result<wire::Plan> compile(const Blueprint& blueprint, std::span<const cgroup::Node> work,
                           bool unified, std::vector<int>& fds);

// These are the steps of `compile`, in order. A virtual machine takes some of them on the host, and
// some in its guest.

/// All of a plan but its nodes and its filter.
Result<wire::Plan> draft_plan(const Blueprint& blueprint, std::vector<int>& fds);

/// The programs and their settings, from the host or from an image.
Result<> add_system(Layout& layout, const Blueprint& blueprint, wire::Plan& plan,
                    std::vector<int>& fds);

/// /dev, /proc, /sys and /tmp, which only the kernel that runs the commands can provide.
Result<> add_kernel_views(Layout& layout, const Policy& policy, std::span<const cgroup::Node> work,
                          bool unified, wire::Plan& plan);

/// The session's own directories, the policy's mounts, and the guards.
void add_shares(Layout& layout, const Blueprint& blueprint, std::vector<int>& fds);

syscalls::Options filter_options(const Blueprint& blueprint, const wire::Plan& plan);
std::string compile_filter(const syscalls::Options& options);

}  // namespace hutch::isolation::namespaces
