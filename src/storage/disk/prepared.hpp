#pragma once

#include "base/sys/dir.hpp"

/// Filesystems that `hutch setup` mounted at HUTCH_HOME/volumes/NAME, for a user who cannot mount.
///
/// NAME.claim is a hard link to a file in the directory of the volume that has it. So a claim
/// follows that directory through renames, and lapses when it is removed.
namespace hutch::disk {

inline constexpr const char* kPreparedDir = "volumes";

bool has_prepared(const std::string& home);

/// The command that prepares some for this user and home, for a hint.
std::string command_to_prepare(const std::string& home, std::size_t count, std::uint64_t size);

/// Takes the smallest free one that holds `cap`, empties it, and gives its name.
Result<std::string> claim_prepared(const std::string& home, const sys::Dir& claimant,
                                   std::uint64_t cap);

Result<sys::Dir> open_prepared(const std::string& home, const std::string& name);

/// Empties it, if `claimant` still has it.
Result<> release_prepared(const std::string& home, const std::string& name,
                          const sys::Dir& claimant);

}  // namespace hutch::disk
