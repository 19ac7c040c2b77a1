#pragma once

#include "hutch/policy.hpp"

namespace hutch::policy {

/// What one tool needs.
struct Bundle {
  std::string name;
  std::string description;
  std::vector<std::string> commands;  ///< Its entry points.
  std::vector<std::string> helpers;   ///< What they run in turn: names, files or directories.
  std::vector<Mount> mounts;
  Environment environment;
  std::vector<std::string> syscalls;
};

/// A policy with its bundles folded in.
struct Expanded {
  Policy policy;
  std::set<std::string> helpers;  ///< May be executed, but not named in a command line.
  std::vector<Bundle> bundles;    ///< The ones that `tools` names.
};

/// The shipped bundles, and those in `home`/tools, which replace any of the same name.
Result<std::vector<Bundle>> known_bundles(const std::string& home);

Result<Expanded> expand(const Policy& policy, const std::string& home);

}  // namespace hutch::policy
