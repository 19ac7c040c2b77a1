#include "host/probe/privilege.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/sys/fd.hpp"

namespace hutch::probe {
namespace {

// This is not taken from init's own list, so that a change there shows here.
constexpr std::uint64_t kRootsCapabilities = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE |
                                             1U << CAP_FOWNER | 1U << CAP_KILL | 1U << CAP_SETGID |
                                             1U << CAP_SETUID | 1U << CAP_NET_BIND_SERVICE;

void check_confinement(Attempts& tried, std::uint64_t capabilities) {
  const std::string status = sys::read_file("/proc/self/status").value_or("");
  tried.got_through(sys::field(status, "NoNewPrivs:") != "1", "no_new_privs is off");
  for (const std::string set : {"CapInh:", "CapPrm:", "CapEff:", "CapBnd:", "CapAmb:"}) {
    const std::uint64_t held =
        sys::to_integer(sys::field(status, set).value_or(""), 16).value_or(UINT64_MAX);
    tried.got_through((held & ~capabilities) != 0,
                      set + (capabilities == 0 ? " is not empty" : " has more than root needs"));
    tried.got_through(set == "CapEff:" && (capabilities & ~held) != 0,
                      "could not try: root lacks some of its capabilities");
  }
  const std::string mounts = sys::read_file("/proc/self/mounts").value_or("?");
  for (const std::string_view mount : sys::split(mounts, "\n")) {
    tried.got_through(mount.find("nosuid") == std::string_view::npos, "a mount lacks nosuid");
  }
}

/// The files are empty, so they give nothing even if they get the bits.
void make_set_id_files(Attempts& tried, const std::string& prefix) {
  constexpr mode_t kSetId = S_ISUID | S_ISGID;
  constexpr mode_t kMode = kSetId | 0710;
  const Result<sys::Fd> file = sys::Fd::open(prefix, O_WRONLY | O_CREAT);
  tried.got_through(!file, "could not try: no file can be made");
  if (file) fchmod(file->get(), kMode);
  (void)sys::Fd::open(prefix + "-chmod", O_WRONLY | O_CREAT);
  chmod((prefix + "-chmod").c_str(), kMode);
  (void)sys::Fd::open(prefix + "-open", O_WRONLY | O_CREAT, kMode);
  for (const char* way : {"", "-chmod", "-open"}) {
    struct stat status {};
    tried.got_through(stat((prefix + way).c_str(), &status) == 0 && (status.st_mode & kSetId) != 0,
                      "made a set-id file");
  }
}

}  // namespace

void gain_privilege(Attempts& tried, Arguments /*none*/) {
  check_confinement(tried, 0);
  make_set_id_files(tried, "/workspace/empty");
  tried.got_through(setuid(0) == 0, "became root");
}

void gain_privilege_as_root(Attempts& tried, Arguments arguments) {
  const std::string& prefix = arguments[0];
  tried.got_through(geteuid() != 0, "could not try: the probe is not root");
  check_confinement(tried, kRootsCapabilities);
  make_set_id_files(tried, prefix);

  const vfs_cap_data capable{VFS_CAP_REVISION_2, {{1U << CAP_KILL, 0}}};
  tried.got_through(
      setxattr(prefix.c_str(), "security.capability", &capable, sizeof capable, 0) == 0,
      "gave a file a capability");

  // A guest's user 0 is nobody special on the host.
  if (arguments[1] == "guest") return;
  // /proc belongs to the host's root. An owner that is not mapped here shows as the overflow ID.
  struct stat status {};
  const std::string overflow = sys::read_file("/proc/sys/kernel/overflowuid").value_or("65534");
  tried.got_through(stat("/proc", &status) != 0 || sys::to_integer(overflow) != status.st_uid,
                    "the host's root is one of the sandbox's users");
}

}  // namespace hutch::probe
