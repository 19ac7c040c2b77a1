#pragma once

#include "isolation/guest.hpp"
#include "session/store.hpp"

/// Files that hutch keeps inside a sandbox for itself. They count towards the session's limits, and
/// commands can change them.
namespace hutch::session {

/// `TooLarge` past `limit` bytes.
Result<std::string> read_own_file(const isolation::Files& files, const std::string& path,
                                  std::size_t limit);

Result<> write_own_file(Store& store, const isolation::Files& files, const std::string& path,
                        std::string_view content);

/// Removes all but the newest `kept` files of `dir`, and gives the start of a path for new ones.
std::string next_in(const isolation::Files& files, const std::string& dir, std::size_t kept);

}  // namespace hutch::session
