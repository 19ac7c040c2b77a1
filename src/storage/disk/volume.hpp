#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/tree/walk.hpp"
#include "hutch/policy.hpp"
#include "storage/disk/mounted_image.hpp"

namespace hutch::disk {

/// How a volume holds `limits.disk`.
enum class Method : std::uint8_t { None, ProjectQuota, LoopImage, Prepared, Watchdog };

/// The stable name of a method, such as "project_quota".
std::string_view to_string(Method method);

/// How many files and directories a cap in bytes allows.
std::uint64_t inodes_for(std::uint64_t bytes);

/// The place for everything that one session can write to disk. Const methods are thread-safe.
///
/// All of its state is in one directory, which may be renamed or exchanged with another volume's.
/// `home` is HUTCH_HOME.
class Volume {
 public:
  /// Makes the directory `name`. Without `limits.disk` that is all it does. A write to the
  /// new volume is known to be stored only once syncfs has succeeded.
  static Result<Volume> create(const std::string& home, const sys::Dir& parent,
                               const std::string& name, const Limits& limits);
  static Result<Volume> open(const std::string& home, const sys::Dir& parent,
                             const std::string& name);

  /// Also takes a half-made volume or a plain directory. One that is not there is not an error.
  static Result<> destroy(const std::string& home, const sys::Dir& parent, const std::string& name);

  [[nodiscard]] Method method() const { return method_; }
  [[nodiscard]] bool is_hard() const {
    return method_ != Method::None && method_ != Method::Watchdog;
  }

  /// Starts empty. Names in it that begin with "volume." are reserved. Its path is where a new
  /// mount namespace finds it, once `mount()` is attached there.
  [[nodiscard]] const sys::Dir& root() const {
    if (image_) return image_->root();
    return root_ ? root_ : dir_;
  }

  /// A fresh detached mount; empty unless the method is `LoopImage`.
  [[nodiscard]] Result<sys::Fd> mount() const;

  /// Walks the tree, unless the kernel keeps the count.
  [[nodiscard]] Result<tree::Space> used() const;

  /// `NoSpace` if it holds more than its cap. Root's capabilities pass some caps, and nothing
  /// stops a write to a `Watchdog` volume, so ask after filling one.
  [[nodiscard]] Result<> check_fits() const;

  /// The same for a cap that it might be given.
  [[nodiscard]] Result<> check_fits(std::uint64_t cap) const;

  /// Whether `set_cap` can make it hold these limits. Otherwise that takes a new volume.
  [[nodiscard]] bool can_take(const Limits& limits) const;

  /// What is in the volume must fit a lower cap. A volume that had none becomes a `Watchdog` one.
  Result<> set_cap(std::optional<std::uint64_t> cap);

 private:
  explicit Volume(sys::Dir dir) : dir_(std::move(dir)) {}
  Result<> read_record();
  Result<> write_record() const;
  Result<> attach(const std::string& home, bool reserves);
  Result<> impose_cap() const;

  sys::Dir dir_;
  Method method_ = Method::None;
  std::uint64_t cap_ = 0;
  std::string detail_ = "-";  ///< The project's number, or the prepared volume's name.
  std::unique_ptr<MountedImage> image_;
  sys::Dir root_;
};

/// What the kernel counts as used on the hard-capped volume whose root this is.
Result<tree::Space> used_on(const sys::Dir& root);

/// The hard method that a new volume under `home` would get, or `HostNotReady` with the fixes.
Result<Method> available_method(const std::string& home);

}  // namespace hutch::disk
