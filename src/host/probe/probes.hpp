#pragma once

#include <span>
#include <string>
#include <vector>

/// What `hutch verify` runs inside a sandbox. Each attempt is aimed at a canary that verify made,
/// or has arguments that do nothing, so it is harmless even where it gets through. The exception is
/// `destroy-files`, which verify runs only once `mark-files` has shown that it cannot.
namespace hutch::probe {

/// What got through. Nothing means that the guarantee held.
using Breaches = std::vector<std::string>;

Breaches attempt(const std::string& name, std::span<const std::string> arguments);

}  // namespace hutch::probe
