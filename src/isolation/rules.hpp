#pragma once

#include <memory>

#include "base/sys/dir.hpp"
#include "hutch/command.hpp"
#include "policy/tools.hpp"

namespace hutch::isolation {

/// What an image with a system of its own says about commands.
struct ImageSettings {
  Environment environment;
  std::string directory;
  std::string user;
  std::string home;
  bool has_users = false;  ///< Otherwise there is only root.
  sys::Owner owner;        ///< The numbers of `user`.
};

/// A policy, with what every command under it needs worked out once.
struct Rules {
  Policy stated;
  policy::Expanded expanded;
  Environment environment;
  std::string start_directory;
  std::string base_directory;  ///< Where the file API's relative paths start.
  std::string project_path;    ///< If set, the workspace appears here too.
  std::optional<ImageSettings> image;

  /// `workspace` is the caller's own directory, if the session works in one.
  static Result<std::shared_ptr<const Rules>> of(const Policy& policy, const std::string& home,
                                                 const std::string& workspace = {},
                                                 std::optional<ImageSettings> image = {});

  /// A path of the file API, made absolute.
  [[nodiscard]] Result<std::string> locate(const std::string& path) const;
  [[nodiscard]] std::string home() const;
  [[nodiscard]] const Policy& policy() const { return expanded.policy; }
};

/// An error if the command makes no sense; otherwise what the policy refuses of it, if anything.
/// The policy's timeout does not bind a job.
Result<std::vector<Blocked>> check_command(const Command& command, const Rules& rules,
                                           bool is_job = false);

}  // namespace hutch::isolation
