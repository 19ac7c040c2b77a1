#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "audit/event.hpp"
#include "base/sys/dir.hpp"

/// The writing end of a session's log. Any number of threads and processes may append at once.
namespace hutch::audit {

/// Appends a record, creating the log if it is absent, and returns the record's sequence number.
/// The log's files stay within `limit` bytes. Each of `secrets` that is `kMinSecret` bytes or
/// longer becomes "[secret]" wherever it occurs. The record reaches the kernel, but is not synced.
Result<std::uint64_t> append(const sys::Dir& session_dir, std::uint64_t limit, const Event& event,
                             std::span<const std::string> secrets = {});

/// Creates an empty log, so that the first `append` has less to do.
Result<> create(const sys::Dir& session_dir);

/// Whether the log could be held to `limit` without losing a record that it has now.
Result<bool> fits_within(const sys::Dir& session_dir, std::uint64_t limit);

}  // namespace hutch::audit
