#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <sha2.h>

#include <array>
#include <memory>
#include <string>

#include "base/tree/builder.hpp"

namespace hutch::archive {

inline constexpr std::string_view kVersionMember = "hutch-export.version";
inline constexpr std::string_view kVersion = "1\n";
inline constexpr std::string_view kDigestMember = "hutch-export.sha256";

/// A tar repeats each member's whole path, so a very deep tree would make a vast one.
inline constexpr std::size_t kMaxPath = 64 << 10;

using Handle = std::unique_ptr<struct archive, int (*)(struct archive*)>;

inline std::string reason(const Handle& handle) {
  const char* text = archive_error_string(handle.get());
  return text != nullptr ? text : "unknown error";
}

/// Covers each member's path, link, size and stored bytes. Tar checks the rest of a header itself.
class Digest {
 public:
  Digest() { SHA256Init(&context_); }

  void add(std::string_view bytes) {
    SHA256Update(&context_, reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  }
  void add(const tree::Item& item) {
    add(std::string(item.path) + '\0' + item.link + '\0' + std::to_string(item.size) + '\0');
  }
  std::string finish() {
    std::array<char, SHA256_DIGEST_STRING_LENGTH> digits;
    return SHA256End(&context_, digits.data()) + std::string("\n");
  }

 private:
  SHA2_CTX context_{};
};

}  // namespace hutch::archive
