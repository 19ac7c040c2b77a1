#pragma once

#include <set>

#include "hutch/policy.hpp"
#include "wire/plan.hpp"

namespace hutch::sandbox {

inline constexpr const char* kWorkspace = "/workspace";
inline constexpr const char* kUploads = "/workspace/uploads";
inline constexpr const char* kHome = "/home/agent";
inline constexpr const char* kVarTmp = "/var/tmp";

/// The nodes of a sandbox's root, in an order in which each one's parent exists.
class Layout {
 public:
  /// `target` is absolute.
  void add(wire::Node::Kind kind, const std::string& target, std::string source = {},
           std::uint64_t attributes = 0, std::uint32_t fd = 0);

  /// The system's programs and a minimal /etc, read-only, from the directory `root`.
  Result<> add_system(const std::string& root);

  /// /dev, /proc and /tmp, and the files that name the sandbox's own user and host.
  void add_private(const Policy& policy);

  std::vector<wire::Node> take() && { return std::move(nodes_); }

 private:
  Result<> bring(const sys::Dir& root, const std::string& path);
  void add_devices(const Policy& policy);

  std::vector<wire::Node> nodes_;
  std::set<std::string> directories_{"/"};
  std::vector<std::string> mounts_;
};

}  // namespace hutch::sandbox
