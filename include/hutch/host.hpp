#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hutch/policy.hpp"

namespace hutch {

/// What all of a program's sessions share.
struct Host {
  std::filesystem::path home;     ///< Where sessions are kept.
  std::filesystem::path helpers;  ///< The directory of hutch-init and the other helper programs.
  std::optional<std::uint64_t> total_memory;  ///< For all the sessions in `home` together.
  std::optional<std::uint32_t> total_pids;

  /// From HUTCH_HOME and HUTCH_CAPACITY, with the helpers that came with this program.
  static Result<Host> from_environment();
};

struct Check {
  std::string name;
  bool ok = false;
  std::string detail;
  std::string fix;
};

/// Whether this host can sandbox. It ends with a real run.
std::vector<Check> doctor(const Host& host);

}  // namespace hutch
