#pragma once

#include <span>
#include <string>

#include "hutch/command.hpp"

namespace hutch::session {

/// One note for a model, which names the first 40 changes.
std::string describe_changes(std::span<const Change> changes);

}  // namespace hutch::session
