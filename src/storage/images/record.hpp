#pragma once

#include "base/sys/dir.hpp"
#include "hutch/image.hpp"

namespace hutch::images {

/// The kernel takes the names of an overlay's layers in one page.
inline constexpr std::size_t kMaxLayers = 160;

/// What is stored of an image, as lines of text in format 1.
struct Record : ImageInfo {
  sys::Owner owner;  ///< The IDs that `user` stands for inside.
  std::string home;  ///< That user's home directory.

  static Result<Record> parse(std::string_view text);
  [[nodiscard]] std::string to_text() const;

  /// The `id` that goes with its layers and settings.
  [[nodiscard]] std::string compute_id() const;
};

/// A name has 1 to 200 letters, digits and any of "._-:/@", and begins with a letter or a digit.
Result<> check_name(const std::string& name);

bool is_layer_id(std::string_view text);

/// In hexadecimal.
std::string sha256_of(std::string_view bytes);

}  // namespace hutch::images
