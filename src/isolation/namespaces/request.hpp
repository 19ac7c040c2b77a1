#pragma once

#include "base/wire/messages.hpp"
#include "isolation/namespaces/files.hpp"
#include "isolation/rules.hpp"

namespace hutch::isolation::namespaces {

/// What to ask of init, but for the cgroup and the timeout.
/// `has_directory` says whether `files` can tell if the command's directory exists.
Result<wire::Start> make_start(const Command& command, const Rules& rules, const Files& files,
                               bool has_directory = true);

}  // namespace hutch::isolation::namespaces
