#pragma once

#include "hutch/policy.hpp"
#include "isolation/rootfs/manifest.hpp"

namespace hutch::rootfs {

/// Whether each of `sources` is still as it was in the system whose root is at `system`.
bool are_current(const std::string& system, const std::vector<Stamp>& sources);

/// A prepared root: the /etc that sandboxes on one system get, and the list of what else their
/// programs need. It is made once and used until the system changes. While this object exists, the
/// files stay in place.
class Prepared {
 public:
  /// When a root that is found is compared with the system. That takes a call for each source, so a
  /// start puts it off until it has to wait anyway.
  enum class Check : std::uint8_t { Now, Later };

  /// Finds the one for a policy in the directory `cache`, or prepares it there. If that disk is
  /// nearly full, the user's runtime directory is used, so that sessions keep what room there is.
  static Result<Prepared> open(const sys::Dir& cache, const Filesystem& filesystem,
                               Check check = Check::Now);

  /// Whether the system has changed since the root was prepared. Only the first call looks. After
  /// `Check::Later`, no command may run until this has said no.
  [[nodiscard]] bool is_stale() const;

  /// `filesystem.root`, with no symlink in it.
  [[nodiscard]] const std::string& system() const { return system_; }
  /// Where the copy of one of the manifest's `copied` directories is.
  [[nodiscard]] std::string copy_of(const std::string& path) const { return dir_.path() + path; }
  [[nodiscard]] const Manifest& manifest() const { return manifest_; }

 private:
  static std::optional<Prepared> find(const sys::Dir& cache, const std::string& key,
                                      const sys::Dir& system, const std::string& boot, Check check);

  std::string system_;
  sys::Dir dir_;  ///< It holds a shared lock.
  Manifest manifest_;
  mutable std::optional<bool> stale_;
};

}  // namespace hutch::rootfs
