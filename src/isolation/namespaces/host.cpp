#include "isolation/namespaces/host.hpp"

#include <linux/capability.h>
#include <unistd.h>

#include "base/sys/child.hpp"
#include "base/sys/features.hpp"
#include "base/sys/installation.hpp"
#include "base/sys/text.hpp"
#include "policy/units.hpp"

namespace hutch {
namespace {

std::string default_home() {
  if (geteuid() == 0) return "/var/lib/hutch";
  if (const std::string state = sys::own_variable("XDG_STATE_HOME"); state.starts_with('/')) {
    return state + "/hutch";
  }
  const std::string home = sys::own_variable("HOME");
  return home.empty() ? home : home + "/.local/state/hutch";
}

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
  const bool contained = sandbox::in_container();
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
  if (!sandbox::apparmor_restricts_namespaces()) return std::nullopt;
  if (contained) return sandbox::kAppArmorFixForContainers;
  return "AppArmor restricts user namespaces, as on Ubuntu 24.04. " + setup +
         ", which adds a profile that allows them for hutch-init.";
}

}  // namespace

Result<Host> Host::from_environment() {
  Host host{sys::own_variable("HUTCH_HOME"), sys::helpers_directory()};
  if (host.home.empty()) host.home = default_home();
  if (host.home.empty()) {
    return sys::fail(ErrorCode::HostNotReady, "there is nowhere to keep sessions",
                     "Set HUTCH_HOME.");
  }
  TRY(sandbox::set_capacity(host, sys::own_variable("HUTCH_CAPACITY")));
  return host;
}

namespace sandbox {

Result<std::string> helper_program(const Host& host, const std::string& name) {
  const Result<std::string> path = sys::real_path(host.helpers / name);
  if (path) return path;
  return sys::fail(ErrorCode::HostNotReady, path.error().message,
                   "Install hutch whole, or set HUTCH_HELPERS to the directory of " + name + ".");
}

std::optional<cgroup::Pool> pool_of(const Host& host) {
  if (!host.total_memory && !host.total_pids) return std::nullopt;
  const std::size_t hash = std::hash<std::string>()(sys::real_path(host.home).value_or(host.home));
  return cgroup::Pool{std::to_string(hash), {host.total_memory, host.total_pids}};
}

Result<> set_capacity(Host& host, std::string_view text) {
  const std::string lowered = sys::lower(text);
  for (const std::string_view part : sys::split(lowered, ",")) {
    const std::string_view key = sys::trim(part.substr(0, part.find('=')));
    const std::string_view value = part.substr(part.find('=') + 1);
    if (key == "memory" && policy::parse_size(value).value_or(0) > 0) {
      host.total_memory = *policy::parse_size(value);
    } else if (key == "pids" && sys::to_integer<std::uint32_t>(value).value_or(0) > 0) {
      host.total_pids = sys::to_integer<std::uint32_t>(value);
    } else {
      return sys::fail(ErrorCode::InvalidArgument,
                       "HUTCH_CAPACITY: cannot read " + sys::quoted(part),
                       "Write it as memory=8GiB,pids=4096.");
    }
  }
  return {};
}

std::string capacity_of(const Host& host) {
  return (host.total_memory ? "memory=" + std::to_string(*host.total_memory) : "") +
         (host.total_pids ? ",pids=" + std::to_string(*host.total_pids) : "");
}

Result<> check_kernel() {
  const std::vector<std::string> missing = sys::missing_features();
  if (missing.empty()) return {};
  return sys::fail(ErrorCode::HostNotReady, "the kernel does not offer " + sys::join(missing, ", "),
                   "Use a newer kernel. If hutch runs under a seccomp filter, as in a container, "
                   "that filter may be hiding what the kernel has.");
}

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

}  // namespace sandbox
}  // namespace hutch
