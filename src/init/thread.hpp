#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "base/sys/fd.hpp"

namespace hutch::init {

/// A command's thread that is waiting in a system call. Its siblings can change anything read
/// here, so it is never a ground for letting that call go ahead.
class Thread {
 public:
  explicit Thread(pid_t id) : id_(id) {}

  [[nodiscard]] pid_t id() const { return id_; }

  /// Its entry `name` in /proc.
  [[nodiscard]] std::string proc(const std::string& name) const;

  /// The /proc link for a directory argument, which may be `AT_FDCWD`.
  [[nodiscard]] std::string link_to(int dir) const;

  /// Up to `size` bytes of its memory; fewer where that is not mapped.
  [[nodiscard]] std::string read(std::uint64_t address, std::size_t size) const;

  Result<> write(std::uint64_t address, std::string_view bytes) const;

  /// A string of at most `PATH_MAX` bytes.
  [[nodiscard]] Result<std::string> read_path(std::uint64_t address) const;

  /// `path` made absolute, by its text.
  [[nodiscard]] std::string absolute(int dir, const std::string& path) const;

 private:
  pid_t id_;
  mutable sys::Fd memory_;
};

}  // namespace hutch::init
