#pragma once

#include "base/sys/dir.hpp"
#include "base/sys/origin.hpp"
#include "hutch/host.hpp"

namespace hutch::session {

/// The volume in a session's directory.
inline constexpr const char* kData = "data";

/// HUTCH_HOME. Kept sessions are in `sessions`, and prepared roots in `roots`. All else that is
/// temporary or half-made is in `run`.
class Home {
 public:
  /// Creates it if need be.
  static Result<Home> open(const Host& host);

  /// With no symlink in it.
  [[nodiscard]] const std::string& path() const { return dir_.path(); }
  [[nodiscard]] Result<sys::Dir> sessions() const { return open_part("sessions"); }
  [[nodiscard]] Result<sys::Dir> roots() const { return open_part("roots"); }
  [[nodiscard]] Result<sys::Dir> run() const { return open_part("run"); }

  /// Removes what crashed processes left in `run`.
  void sweep(const sys::Dir& run) const;

 private:
  explicit Home(sys::Dir dir) : dir_(std::move(dir)) {}
  [[nodiscard]] Result<sys::Dir> open_part(const std::string& name) const;

  sys::Dir dir_;
};

/// A directory in `run` that is removed when this object goes, or by the next process after a
/// crash.
class Scratch {
 public:
  static Result<Scratch> make(const Home& home);

  /// Takes `name` out of `parent` at one stroke, to be removed.
  static Result<Scratch> seize(const Home& home, const sys::Dir& parent, const std::string& name);

  Scratch(Scratch&& other) noexcept = default;
  Scratch& operator=(Scratch&&) = delete;
  ~Scratch();

  [[nodiscard]] const sys::Dir& dir() const { return dir_; }

  /// Gives it a lasting name at one stroke. `SessionExists` if that is taken.
  Result<> keep_as(const sys::Dir& parent, const std::string& name);

  /// Makes an empty directory of the caller's, which goes when this does.
  Result<> lend_directory(const std::string& path) const;

  Result<> remove();

 private:
  Scratch(std::string home, sys::Dir run, std::string name)
      : home_(std::move(home)), run_(std::move(run)), name_(std::move(name)) {}
  Result<> claim();

  std::string home_;
  sys::Dir run_;
  std::string name_;
  sys::Dir dir_;
  sys::Origin origin_;
};

/// Checks a session's ID or a snapshot's name. `kind` says which, for the message.
Result<> check_name(std::string_view kind, const std::string& name);

}  // namespace hutch::session
