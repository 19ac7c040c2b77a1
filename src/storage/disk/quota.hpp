#pragma once

#include "base/tree/walk.hpp"

/// Project quotas, which ext4 and XFS have. All of this takes root.
namespace hutch::disk {

/// Whether they are enforced where `dir` is, and this process can set them.
bool has_project_quotas(const sys::Dir& dir);

Result<std::uint32_t> unused_project(const sys::Dir& dir);

/// Everything made in `dir` from now on counts against `project`.
Result<> assign_project(const sys::Dir& dir, std::uint32_t project);

/// Zero means no limit.
Result<> set_project_limits(const sys::Dir& dir, std::uint32_t project, tree::Space limits);

}  // namespace hutch::disk
