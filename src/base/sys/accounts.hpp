#pragma once

#include "base/sys/dir.hpp"

namespace hutch::sys {

/// A user of an image.
struct Account {
  std::string name;  ///< Empty for a number that the image does not list.
  Owner owner;
  std::vector<gid_t> groups;
  std::string home = "/";

  /// `wanted` is USER or USER:GROUP, each a name or a number, and is root if it is empty. `passwd`
  /// and `group` are the texts of those files in /etc.
  static Result<Account> find(std::string_view wanted, std::string_view passwd,
                              std::string_view group);
};

}  // namespace hutch::sys
