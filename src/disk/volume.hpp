#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "hutch/policy.hpp"
#include "sys/dir.hpp"

namespace hutch::disk {

/// How a volume holds `limits.disk`.
enum class Method { None, ProjectQuota, LoopImage, Prepared, Watchdog };

/// The stable name of a method, such as "project_quota".
std::string_view to_string(Method method);

struct Space {
  std::uint64_t bytes = 0;
  std::uint64_t inodes = 0;

  bool operator==(const Space&) const = default;
};

class Store;

/// The place for everything that one session can write to disk. Const methods are thread-safe.
///
/// All of its state is in one directory, which may be renamed or exchanged with another volume's.
/// `home` is HUTCH_HOME.
class Volume {
 public:
  /// Makes the directory `name`. Without `limits.disk` that is all it does.
  static Result<Volume> create(const sys::Dir& home, const sys::Dir& parent,
                               const std::string& name, const Limits& limits);
  static Result<Volume> open(const sys::Dir& home, const sys::Dir& parent, const std::string& name);

  /// Also takes a half-made volume or a plain directory. One that is not there is not an error.
  static Result<> destroy(const sys::Dir& home, const sys::Dir& parent, const std::string& name);

  Volume(Volume&&) noexcept;
  Volume& operator=(Volume&&) noexcept;
  ~Volume();

  [[nodiscard]] Method method() const { return method_; }

  /// Starts empty, with mode 0700. Names in it that begin with "volume." are reserved.
  [[nodiscard]] const sys::Dir& root() const;

  /// The absolute path at which a new mount namespace finds `root()`, once `mount()` is attached.
  [[nodiscard]] std::string path() const;

  /// A fresh detached mount to attach at `path()`; empty unless the method is `LoopImage`.
  [[nodiscard]] Result<sys::Fd> mount() const;

  /// Walks the tree if the method is `None` or `Watchdog`; otherwise the kernel keeps the count.
  [[nodiscard]] Result<Space> used() const;

  /// Whether bytes or inodes are so near the cap that a write may have been refused. For
  /// `Watchdog`, whether they are over it.
  [[nodiscard]] Result<bool> is_full() const;

  /// `NoSpace` if it holds more than its cap. Ask after writing to it with root's capabilities,
  /// which pass some caps, and after any write to a `Watchdog` volume.
  [[nodiscard]] Result<> check_fits() const;

  /// Lowers the cap. What is in the volume must fit.
  Result<> resize(const Limits& limits);

  /// Makes what was written durable.
  Result<> sync() const;

 private:
  Volume(sys::Dir dir, Method method, std::unique_ptr<Store> store);

  sys::Dir dir_;
  Method method_;
  std::unique_ptr<Store> store_;  ///< Null for `Method::None`.
};

/// The hard method that a new volume under `home` would get, or `HostNotReady` with the fixes.
Result<Method> available_method(const sys::Dir& home);

/// Frees what crashed processes left claimed.
Result<> sweep(const sys::Dir& home);

}  // namespace hutch::disk
