#pragma once

#include <sha2.h>

#include "base/tree/items.hpp"

namespace hutch::archive {

/// The checksum that ends an export. From format 2 on it covers all that an import uses. In format
/// 1 it covers only each member's path, link, size and stored bytes.
class Digest {
 public:
  explicit Digest(int format);

  void add(const tree::Item& item);

  void add_note(std::string_view note);

  /// Content of the last item. The result does not depend on how that is cut into pieces.
  void add(off_t offset, std::string_view bytes);

  /// In hexadecimal, with a newline.
  std::string finish();

 private:
  void end_extent();

  int format_;
  SHA2_CTX members_{};
  SHA2_CTX content_{};
  tree::Extent extent_{};  ///< The unbroken run of content that is being added.
};

}  // namespace hutch::archive
