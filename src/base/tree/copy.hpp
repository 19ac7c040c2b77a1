#pragma once

#include "base/tree/items.hpp"

namespace hutch::tree {

/// Copies the directories `tops` of `from` into `to`, by reflink where the filesystem can. Holes
/// stay holes. Returns the space that they take.
Result<Space> copy(const sys::Dir& from, std::span<const char* const> tops, const sys::Dir& to,
                   sys::Owner owner, const Bounds& bounds = {});

/// The same for layers, which keep their owners, whiteouts and attributes.
Result<Space> copy_layers(const sys::Dir& from, std::span<const char* const> tops,
                          const sys::Dir& to, const Layering& layering, const Bounds& bounds = {});

}  // namespace hutch::tree
