#include "sandbox/host.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include "policy/units.hpp"
#include "sys/child.hpp"
#include "sys/text.hpp"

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

std::string default_helpers() {
  const std::string own = sys::parent_of(sys::read_link("/proc/self/exe").value_or("/"));
  for (const char* relative : {"", "/../libexec/hutch", "/../bin"}) {
    if (access((own + relative + "/hutch-init").c_str(), X_OK) == 0)
      return sys::normalise(own + relative);
  }
  for (const char* dir : {HUTCH_INSTALLED_HELPERS, "/usr/libexec/hutch"}) {
    if (access(dir, X_OK) == 0) return dir;
  }
  return own;
}

bool setting_is(const char* path, std::string_view value) {
  return sys::trim(sys::read_file(path).value_or("")) == value;
}

}  // namespace

Result<Host> Host::from_environment() {
  Host host{sys::own_variable("HUTCH_HOME"), sys::own_variable("HUTCH_HELPERS")};
  if (host.home.empty()) host.home = default_home();
  if (host.home.empty()) {
    return sys::fail(ErrorCode::HostNotReady, "there is nowhere to keep sessions",
                     "Set HUTCH_HOME.");
  }
  if (host.helpers.empty()) host.helpers = default_helpers();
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
  utsname names{};
  TRY(sys::check(uname(&names), "ask for the kernel's version"));
  std::vector<int> version;
  for (const std::string_view part : sys::split(names.release, ".-+")) {
    version.push_back(sys::to_integer<int>(part).value_or(0));
  }
  if (version >= std::vector{5, 15}) return {};
  return sys::fail(ErrorCode::HostNotReady, std::string("Linux ") + names.release + " is too old",
                   "hutch needs Linux 5.15 or later.");
}

Error diagnose(Error error) {
  if (!error.hint.empty()) return error;
  const auto mentions = [&](const char* text) {
    return error.message.find(text) != std::string::npos;
  };
  const bool refused = error.system_error == EPERM || error.system_error == EACCES;
  const bool namespaces = mentions("namespace") || mentions("host name") || mentions("_map");
  error.code = ErrorCode::HostNotReady;
  if (refused && geteuid() != 0 &&
      setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1")) {
    error.hint =
        "AppArmor restricts user namespaces, as on Ubuntu 24.04. Run `sudo hutch setup`, "
        "which adds a profile that allows them for hutch-init alone.";
  } else if (namespaces && error.system_error == ENOSPC) {
    error.hint =
        "A limit in /proc/sys/user/max_*_namespaces is 0 or used up. Run `sudo hutch setup`, or "
        "raise it.";
  } else if (namespaces && geteuid() != 0 &&
             setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0")) {
    error.hint = "kernel.unprivileged_userns_clone is 0. Run `sudo hutch setup`.";
  } else if (refused && mentions("mount proc")) {
    error.hint =
        "Part of /proc is masked, as in Docker. Start the container with "
        "--security-opt systempaths=unconfined.";
  } else if (refused && (namespaces || mentions("mount") || mentions("pivot"))) {
    error.hint =
        "A seccomp or AppArmor profile around hutch forbids this. In Docker, add "
        "--security-opt seccomp=unconfined --security-opt apparmor=unconfined.";
  } else if (error.system_error == EROFS && mentions("/proc/sys")) {
    error.hint =
        "/proc/sys is read-only, as in Docker. Start the container with "
        "--security-opt systempaths=unconfined.";
  } else if (mentions("seccomp")) {
    error.hint =
        "The kernel needs CONFIG_SECCOMP_FILTER, and hutch cannot run under another seccomp "
        "listener.";
  } else {
    error.code = ErrorCode::SandboxFailed;
    error.hint = "Run `hutch doctor`.";
  }
  return error;
}

}  // namespace sandbox
}  // namespace hutch
