#pragma once

#include <mutex>

#include "base/wire/codec.hpp"
#include "isolation/cgroup/leaf.hpp"
#include "isolation/namespaces/files.hpp"

namespace hutch::sandbox {

/// All that it takes to use a running sandbox. Its owner sends these to the other processes that
/// share it, and each then starts commands by itself.
class Access : public std::enable_shared_from_this<Access> {
 public:
  struct Description {
    sys::Owner user;
    bool unified = false;
    std::vector<std::uint8_t> controllers;  ///< Of each cgroup.
    WIRE_FIELDS(user.uid, user.gid, unified, controllers)
  };

  /// `fds` are the control socket, init's pidfd, the root, and then each cgroup.
  static Result<std::shared_ptr<Access>> make(Description description, std::vector<sys::Fd> fds);
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access();

  [[nodiscard]] const Description& description() const { return description_; }
  [[nodiscard]] std::vector<int> descriptors() const;

  [[nodiscard]] const sys::Socket& control() const { return control_; }
  [[nodiscard]] const sys::Fd& init() const { return init_; }
  [[nodiscard]] const Files& files() const { return files_; }
  [[nodiscard]] std::span<const cgroup::Node> cgroups() const { return cgroups_; }
  [[nodiscard]] const sys::Fd& null() const { return null_; }
  [[nodiscard]] const sys::Fd& tmp() const { return tmp_; }
  [[nodiscard]] const sys::Fd& var_tmp() const { return var_tmp_; }
  [[nodiscard]] bool is_alive() const;

  /// Each running command holds a reference to this.
  [[nodiscard]] bool has_many_commands() const { return weak_from_this().use_count() > 8; }

  Result<cgroup::Leaf> take_leaf();

  /// Keeps an empty cgroup for the next command, since making one costs more than a spawn.
  void keep_leaf(cgroup::Leaf leaf);
  void drop_leaves();

  /// A connection to the sandbox's own loopback.
  [[nodiscard]] Result<sys::Fd> connect(std::uint16_t port) const;

 private:
  Access(Description description, std::vector<sys::Fd>& fds);

  Description description_;
  sys::Socket control_;
  sys::Fd init_;
  Files files_;
  std::vector<cgroup::Node> cgroups_;
  sys::Fd null_, tmp_, var_tmp_;
  pid_t maker_ = getpid();  ///< A forked child must not use its parent's spare cgroups.
  std::mutex mutex_;
  std::vector<cgroup::Leaf> spare_;
};

}  // namespace hutch::sandbox
