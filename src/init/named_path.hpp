#pragma once

#include "init/thread.hpp"
#include "init/trusted.hpp"

namespace hutch::init {

/// A path that a thread has named in a call. Init sees the same mounts, so it can tell what the
/// kernel will answer without stopping the thread again to hear it.
class NamedPath {
 public:
  NamedPath(const Thread& thread, int dir, std::string name, const Trusted& trusted)
      : thread_(thread), dir_(dir), name_(std::move(name)), trusted_(trusted) {}

  /// The path made absolute, with no symlink followed.
  [[nodiscard]] std::string text() const { return thread_.absolute(dir_, name_); }

  /// The directory that holds its last part.
  [[nodiscard]] NamedPath parent() const;

  /// The errno that access(2) gives, or 0.
  [[nodiscard]] int access_error(int mode, bool follow = true) const;

  /// Opens it with `O_PATH`. No magic link is followed, because /proc/self is init's here.
  [[nodiscard]] Result<sys::Fd> find(bool follow = true) const;

  /// Whether a read-only mount stops each kind of change.
  [[nodiscard]] bool refuses_change(bool follow) const;
  [[nodiscard]] bool refuses_write(bool creates) const;
  [[nodiscard]] bool refuses_creation() const;
  [[nodiscard]] bool refuses_replacement() const;

  /// Whether it is a program that only its mount keeps from running.
  [[nodiscard]] bool refuses_execution() const;

 private:
  /// `error` is that of `access_error(W_OK, follow)`, which is enough to clear nearly every path.
  [[nodiscard]] bool is_read_only(int error, bool follow = true) const;
  [[nodiscard]] bool is_mounted_with(unsigned long flag, bool follow) const;
  [[nodiscard]] mode_t mode() const;  ///< 0 if it cannot be found.
  [[nodiscard]] bool is_in_read_only_directory() const;

  const Thread& thread_;
  int dir_;
  std::string name_;
  const Trusted& trusted_;
};

}  // namespace hutch::init
