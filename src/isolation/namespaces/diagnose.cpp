#include "isolation/namespaces/diagnose.hpp"

#include <linux/capability.h>

#include "base/sys/fd.hpp"
#include "base/sys/installation.hpp"
#include "base/sys/text.hpp"

namespace hutch::isolation::namespaces {
namespace {

bool setting_is(const char* path, std::string_view value) {
  return sys::trim(sys::read_file(path).value_or("")) == value;
}

/// Root lacks this capability in most containers, and the kernel then treats it as any user.
bool has_admin_capability() {
  const std::string status = sys::read_file("/proc/self/status").value_or("");
  for (const std::string_view line : sys::split(status, "\n")) {
    if (!line.starts_with("CapEff:")) continue;
    return (sys::to_integer(line.substr(line.find(':') + 1), 16).value_or(0) >> CAP_SYS_ADMIN &
            1) != 0;
  }
  return false;
}

/// The fix for a host that withholds namespaces by one of its settings, if this one does.
std::optional<std::string> fix_for_namespaces(int number) {
  const bool contained = in_container();
  const std::string setup = "Run " + sys::setup_command();
  if (number == ENOSPC) {
    return "A limit in /proc/sys/user/max_*_namespaces is 0 or used up. " +
           (contained ? "Raise it on the container's host." : setup + ", or raise it.");
  }
  // In a container, the capability may be that of a user namespace, which exempts from less.
  if ((number != EPERM && number != EACCES) || (!contained && has_admin_capability()))
    return std::nullopt;
  if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0")) {
    return "kernel.unprivileged_userns_clone is 0. " +
           (contained ? "Set it to 1 on the container's host." : setup + ".");
  }
  if (!apparmor_restricts_namespaces()) return std::nullopt;
  if (contained) return kAppArmorFixForContainers;
  return "AppArmor restricts user namespaces, as on Ubuntu 24.04. " + setup +
         ", which adds a profile that allows them for hutch-init.";
}

}  // namespace

bool in_container() {
  // The kernel gives the host's PID namespace this number.
  constexpr const char* kHost = "pid:[4026531836]";
  return sys::read_link("/proc/self/ns/pid").value_or(kHost) != kHost;
}

bool apparmor_restricts_namespaces() {
  return setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1");
}

Error diagnose(Error error) {
  if (!error.hint.empty()) return error;
  const auto mentions = [&](const char* text) {
    return error.message.find(text) != std::string::npos;
  };
  const bool refused = error.system_error == EPERM || error.system_error == EACCES;
  const bool namespaces = mentions("namespace") || mentions("host name") || mentions("_map");
  error.code = ErrorCode::HostNotReady;
  if (const auto fix = namespaces ? fix_for_namespaces(error.system_error) : std::nullopt) {
    error.hint = *fix;
  } else if (refused && mentions("mount proc")) {
    error.hint =
        "Part of /proc is masked, as in a container. In Docker, add "
        "--security-opt systempaths=unconfined. In Podman, add --security-opt unmask=ALL.";
  } else if (refused && (namespaces || mentions("mount") || mentions("pivot"))) {
    error.hint =
        "A seccomp or AppArmor profile around hutch forbids this. In Docker or Podman, add "
        "--security-opt seccomp=unconfined --security-opt apparmor=unconfined.";
  } else if (error.system_error == EROFS && mentions("/proc/sys")) {
    error.hint =
        "/proc/sys is read-only, as in a container. In Docker, add "
        "--security-opt systempaths=unconfined. In Podman, add --security-opt unmask=ALL.";
  } else if (mentions("seccomp")) {
    error.hint = "The kernel needs CONFIG_SECCOMP_FILTER.";
  } else {
    error.code = ErrorCode::SandboxFailed;
    error.hint = "Run `hutch doctor`.";
  }
  return error;
}

}  // namespace hutch::isolation::namespaces
