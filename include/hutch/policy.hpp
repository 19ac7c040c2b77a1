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

enum class Profile { Default, Strict, Coding };

/// With `Keep`, a line that names no shell runs in the one named "main".
enum class ShellState { Fresh, Keep };

/// What becomes of processes that outlive a command's main one.
enum class Leftovers { Kill, Keep };

/// With `Vm`, the session runs on a Linux kernel of its own.
enum class Isolation { Namespaces, Vm };

/// `Emulate` is for tests, and is not a security boundary.
enum class Accelerator { Kvm, Emulate };

enum class DiskEnforcement { Hard, Watchdog };

/// How closely commands are watched. No guarantee depends on it.
enum class AuditLevel {
  Minimal,   ///< Syscalls, limits, variables and refused command lines. Nothing is traced.
  Standard,  ///< Also the names and addresses that a command tries to reach, and refused writes.
  Full,      ///< Also every program run, and the filesystem.
};

/// Sizes are in bytes.
struct Limits {
  std::chrono::milliseconds timeout{120'000};
  std::uint64_t memory = 4ULL << 30;
  std::uint32_t pids = 512;  ///< Processes and threads together.
  double cpus = 4;
  std::uint64_t file_size = 1ULL << 30;
  std::uint64_t tmp = 256ULL << 20;
  std::uint64_t output = 1ULL << 20;  ///< Captured from each stream.
  std::optional<std::uint64_t> disk;
  DiskEnforcement disk_enforcement = DiskEnforcement::Hard;
  std::optional<std::uint64_t> snapshots;  ///< All of a session's snapshots together.
  std::uint64_t audit = 256ULL << 20;      ///< The audit log.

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
  std::set<std::string> protect;  ///< Read-only paths, relative to the workspace.
  std::set<std::string> hide;     ///< Paths in the workspace that cannot be read.
  std::string image;              ///< An image or a template to start from, by name.
  std::string account;            ///< The name of the sandbox's user, whose home is /home/NAME.

  bool operator==(const Filesystem&) const = default;
};

struct Audit {
  AuditLevel level = AuditLevel::Standard;
  std::set<std::string> sensitive;  ///< Paths to report attempts on, besides the built-in ones.

  bool operator==(const Audit&) const = default;
};

/// A header that the proxy adds on the way out. The secret itself is never part of a policy.
struct Credential {
  std::string header;
  std::string prefix;
  std::string from_env;  ///< This or `from_file`.
  std::string from_file;

  bool operator==(const Credential&) const = default;
};

/// Requests that may leave the sandbox. Empty `methods` or `paths` allow any.
struct NetworkRule {
  std::string host;  ///< A name, "*.example.com", or an address.
  std::set<std::uint16_t> ports{80, 443};
  std::set<std::string> methods;
  std::set<std::string> paths;
  bool is_private = false;  ///< It may resolve to a loopback or private address.
  std::optional<Credential> credential;

  bool operator==(const NetworkRule&) const = default;
};

/// These count only with `Isolation::Vm`.
struct VirtualMachine {
  Accelerator accelerator = Accelerator::Kvm;
  std::string kernel;  ///< A vmlinuz of the distribution's. It is found on the host unless set.

  bool operator==(const VirtualMachine&) const = default;
};

/// What exists in a sandbox, and how much of it. The fields mirror the keys of a policy file.
struct Policy {
  Profile profile = Profile::Default;
  Leftovers leftovers = Leftovers::Kill;
  std::set<std::string> tools;  ///< Named bundles of mounts, variables, commands and syscalls.
  Limits limits;
  Filesystem filesystem;
  Environment environment;
  std::optional<std::set<std::string>> commands;  ///< Entry points; any program unless set.
  std::set<std::string> syscalls;                 ///< Added to the allowlist.
  Audit audit;
  std::vector<NetworkRule> network;
  ShellState shell_state = ShellState::Fresh;
  bool debugging = false;  ///< `syscalls.debugging`: commands may trace the session's processes.
  Isolation isolation = Isolation::Namespaces;
  VirtualMachine vm;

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
