#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "hutch/error.hpp"

namespace hutch {

using Environment = std::map<std::string, std::string>;

enum class Profile { Default, Strict };

/// Sizes are in bytes.
struct Limits {
  std::chrono::milliseconds timeout{120'000};
  std::uint64_t memory = 4ULL << 30;
  std::uint32_t pids = 512;  ///< Processes and threads together.
  double cpus = 4;
  std::uint64_t file_size = 1ULL << 30;
  std::uint64_t tmp = 256ULL << 20;
  std::uint64_t output = 1ULL << 20;  ///< Captured from each stream.

  bool operator==(const Limits&) const = default;
};

/// A host file or directory that the sandbox can see.
struct Mount {
  std::string source;
  std::string target;
  bool writable = false;

  bool operator==(const Mount&) const = default;
};

struct Filesystem {
  std::string root = "/";  ///< Where the system directories come from.
  bool tmp_exec = false;
  std::vector<Mount> mounts;

  bool operator==(const Filesystem&) const = default;
};

/// What exists in a sandbox, and how much of it. The fields mirror the keys of a policy file.
struct Policy {
  Profile profile = Profile::Default;
  Limits limits;
  Filesystem filesystem;
  Environment environment;
  std::set<std::string> syscalls;  ///< Added to the allowlist.

  /// A profile with its own limits and nothing added.
  static Policy of(Profile profile);

  /// Reads TOML. `profile`, if given, takes the place of the text's own.
  static Result<Policy> parse(std::string_view toml, std::optional<Profile> profile = {});
  static Result<Policy> load(const std::filesystem::path& file,
                             std::optional<Profile> profile = {});

  /// Refuses values that are out of range or would open the sandbox. Does not look at the host.
  [[nodiscard]] Result<> validate() const;

  /// Every key with its value, in a form that `parse` reads back to an equal policy.
  [[nodiscard]] std::string to_toml() const;

  bool operator==(const Policy&) const = default;
};

}  // namespace hutch
