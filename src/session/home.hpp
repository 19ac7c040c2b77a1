#pragma once

#include "base/sys/dir.hpp"
#include "base/sys/origin.hpp"
#include "hutch/host.hpp"

namespace hutch::session {

/// The volume in a session's directory.
inline constexpr const char* kData = "data";

/// HUTCH_HOME. Kept sessions are in `sessions`, prepared roots in `roots`, and images in `images`.
/// All else that is temporary or half-made is in `run`. This object holds no descriptor.
class Home {
 public:
  /// Creates it if need be.
  static Result<Home> open(const Host& host);

  /// It has no symlink in it.
  [[nodiscard]] const std::string& path() const { return path_; }

  /// The host that it was opened for, with that path as its home.
  [[nodiscard]] Host host() const { return {path_, helpers_}; }
  [[nodiscard]] Result<sys::Dir> sessions() const { return open_part("sessions"); }
  [[nodiscard]] Result<sys::Dir> roots() const { return open_part("roots"); }
  [[nodiscard]] Result<sys::Dir> run() const { return open_part("run"); }

  /// The status of `sessions/ID`, without following a symlink there. It needs no descriptor.
  [[nodiscard]] Result<struct stat> session_status(const std::string& id) const;

  /// Removes what crashed processes left in `run`.
  void sweep(const sys::Dir& run) const;

 private:
  Home(std::string path, std::string helpers)
      : path_(std::move(path)), helpers_(std::move(helpers)) {}
  [[nodiscard]] Result<sys::Dir> open_part(const std::string& name) const;

  std::string path_;
  std::string helpers_;
};

/// A directory in `run` that is removed when this object goes, or by the next process after a
/// crash.
class Scratch {
 public:
  static Result<Scratch> make(const Home& home);

  /// Atomically moves `name` out of `parent`, so that it can be removed.
  static Result<Scratch> seize(const Home& home, const sys::Dir& parent, const std::string& name);

  Scratch(Scratch&& other) noexcept
      : home_(std::move(other.home_)),
        name_(std::exchange(other.name_, {})),
        dir_(std::move(other.dir_)),
        lent_(std::move(other.lent_)),
        origin_(other.origin_) {}
  Scratch& operator=(Scratch&&) = delete;
  ~Scratch();

  [[nodiscard]] const sys::Dir& dir() const { return dir_; }

  /// Atomically moves it to a lasting name. `SessionExists` if that is taken.
  Result<> keep_as(const sys::Dir& parent, const std::string& name);

  /// Makes a placeholder at `path`, outside this directory, which goes when this directory does.
  Result<> lend(const std::string& path, std::string_view content);

  Result<> remove();

 private:
  Scratch(Home home, std::string name) : home_(std::move(home)), name_(std::move(name)) {}

  Home home_;
  std::string name_;  ///< In `run`. It is empty once there is nothing left to remove.
  sys::Dir dir_;
  std::vector<sys::Fd> lent_;
  sys::Origin origin_;
};

/// Checks a session's ID or a snapshot's name. `kind` says which, for the message.
Result<> check_name(std::string_view kind, const std::string& name);

/// A session's ID is a name. A server adds "@TENANT" to those of its tenants' sessions.
Result<> check_id(const std::string& id);
bool is_tenant_name(std::string_view name);

}  // namespace hutch::session
