#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "audit/event.hpp"
#include "base/sys/dir.hpp"

namespace hutch::audit {

/// The writing end of a session's log. Any number of threads and processes may append at once.
class Log {
 public:
  /// Creates the log if it is absent.
  static Result<Log> open(const sys::Dir& session_dir);

  /// Returns the record's sequence number. Each of `secrets` that is `kMinSecret` bytes or longer
  /// becomes "[secret]" wherever it occurs. The record reaches the kernel, but is not synced.
  Result<std::uint64_t> append(const Event& event, std::span<const std::string> secrets = {}) const;

 private:
  explicit Log(sys::Dir dir) : dir_(std::move(dir)) {}

  sys::Dir dir_;
};

}  // namespace hutch::audit
