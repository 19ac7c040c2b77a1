#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <memory>
#include <string>
#include <string_view>

namespace hutch::archive {

inline constexpr std::string_view kVersionMember = "hutch-export.version";
inline constexpr int kFormat = 2;

/// An archive of layers also has owners, whiteouts and attributes, and this member second.
inline constexpr int kLayersFormat = 3;
inline constexpr std::string_view kNoteMember = "hutch-export.note";

inline constexpr std::string_view kDigestMember = "hutch-export.sha256";

/// A tar repeats each member's whole path, so a very deep tree would make a vast one.
inline constexpr std::size_t kMaxPath = 64 << 10;

using Handle = std::unique_ptr<struct archive, int (*)(struct archive*)>;

inline std::string reason(const Handle& handle) {
  const char* text = archive_error_string(handle.get());
  return text != nullptr ? text : "unknown error";
}

}  // namespace hutch::archive
