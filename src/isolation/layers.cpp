#include "isolation/layers.hpp"

#include <fcntl.h>
#include <sched.h>

#include <thread>

#include "base/sys/mount.hpp"

namespace hutch::isolation {

std::string Layers::options(bool as_root) const {
  // With an index or with metacopy, a copy of the upper directory would not stand by itself.
  return std::string(as_root ? "redirect_dir=on" : "userxattr") + ",index=off,metacopy=off" +
         (is_temporary ? ",volatile" : "");
}

// A thread with a mount namespace of its own does this, so that the host never sees the mount.
Result<> Layers::mount_as_root(const std::optional<Share>& volume) {
  const auto work = [&]() -> Result<> {
    TRY(sys::check(unshare(CLONE_NEWNS), "create a mount namespace"));
    TRY(sys::check(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr),
                   "make a mount namespace private"));
    if (volume) {
      const std::string& path = volume->mount.source;
      TRY(sys::attach_mount(volume->detached, TRY(sys::Fd::open(path, O_PATH)), path));
    }
    std::vector<sys::Fd> opened;
    opened.reserve(directories.size());
    for (const std::string& path : directories) opened.push_back(TRY(sys::open_host_path(path)));
    mounted = TRY(sys::new_overlay(opened, options(true)));
    return {};
  };
  Result<> done;
  try {
    std::thread([&] { done = work(); }).join();
  } catch (const std::system_error& problem) {
    return sys::fail_errno("start a thread", {}, problem.code().value());
  }
  return done;
}

}  // namespace hutch::isolation
