#pragma once

#include "service/registry/tenant.hpp"

namespace hutch::registry {

inline constexpr std::size_t kShortestToken = 16;

/// Reads a server's policy files, at its start and at each reload. An empty file is a valid policy,
/// but at a reload it is more likely a write under way, or a pipe that has been read already.
class PolicyFiles {
 public:
  Result<Policy> load(const std::filesystem::path& file, std::optional<Profile> profile = {});

  /// From now on, a file may be empty only if it always has been.
  void end_first_reading() { is_reloading_ = true; }

 private:
  bool is_reloading_ = false;
  std::set<std::filesystem::path> always_empty_;
};

/// Reads the file of `hutch serve --config`. A tenant that names no policy gets `ceiling`.
Result<std::vector<Tenant>> read_tenants(const std::filesystem::path& file, const Policy& ceiling,
                                         PolicyFiles& policies);

}  // namespace hutch::registry
