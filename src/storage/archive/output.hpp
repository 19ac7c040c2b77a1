#pragma once

#include "base/tree/items.hpp"

namespace hutch::archive {

/// Where an archive is written. A reader that has stalled cannot keep `bounds.check` from ending
/// the write.
class Output {
 public:
  Output(int fd, const tree::Bounds& bounds);

  Result<> write(std::string_view bytes) const;

 private:
  int fd_;
  const tree::Bounds& bounds_;
  bool can_stall_;
};

}  // namespace hutch::archive
