#pragma once

#include <linux/capability.h>

#include <array>
#include <optional>
#include <vector>

#include "base/sys/dir.hpp"

/// Mapping to a sandbox's user on the host, and acting as that user.
namespace hutch::isolation {

/// Maps `inside` to `outside`, and nothing else, in the new user namespace of `process`.
Result<> map_user(pid_t process, sys::Owner inside, sys::Owner outside);

/// A detached mount of `path` on which what its owner has is `user`'s, and what `user` makes is
/// its owner's. It takes root, and a filesystem that can map IDs. If `user` is in an image's
/// range, `others` is the start of that, and the rest of the range can own files there too.
Result<sys::Fd> mount_as(const std::string& path, sys::Owner user, sys::Owner owner,
                         std::optional<sys::Owner> others = {});

/// While this lasts, the calling thread has `user`'s rights over files, and none of root's.
class ActingAs {
 public:
  static Result<ActingAs> user(sys::Owner user);
  ActingAs(ActingAs&& other) noexcept;
  ActingAs& operator=(ActingAs&&) = delete;
  ~ActingAs();

 private:
  using Capabilities = std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

  ActingAs() = default;

  bool changed_ = false;
  int dumpable_ = 0;
  std::vector<gid_t> groups_;  ///< Those that were set aside.
  Capabilities capabilities_{};
};

/// With no `user`, the thread keeps its own rights.
Result<std::optional<ActingAs>> act_as(std::optional<sys::Owner> user);

/// Whose rights the host uses on files that commands can reach.
class Rights {
 public:
  /// With no `user`, they are the caller's own.
  explicit Rights(std::optional<sys::Owner> user) : user_(user) {}

  /// Those of the user `inside` of a sandbox on an image, whose root is `user` on the host.
  Rights(sys::Owner user, sys::Fd user_namespace, sys::Owner inside)
      : user_(user), namespace_(std::move(user_namespace)), inside_(inside) {}

  [[nodiscard]] std::optional<sys::Owner> user() const { return user_; }
  [[nodiscard]] const sys::Fd& user_namespace() const { return namespace_; }
  [[nodiscard]] sys::Owner inside() const { return inside_; }

  /// Does `work` with them. It must not call a caller's function, as it may be in another process.
  template <class Work>
  auto use(const Work& work) const -> decltype(work()) {
    if (!namespace_) {
      const auto acting = TRY(act_as(user_));
      return work();
    }
    decltype(work()) result = sys::Failure(Error());
    TRY(use_inside([&] {
      result = work();
      return Result<>();
    }));
    return result;
  }

 private:
  Result<> use_inside(const std::function<Result<>()>& work) const;

  std::optional<sys::Owner> user_;
  sys::Fd namespace_;
  sys::Owner inside_;
};

}  // namespace hutch::isolation
