#include "isolation/host.hpp"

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

}  // namespace

Result<Host> Host::from_environment() {
  Host host{sys::own_variable("HUTCH_HOME"), sys::helpers_directory()};
  if (host.home.empty()) host.home = default_home();
  if (host.home.empty()) {
    return sys::fail(ErrorCode::HostNotReady, "there is nowhere to keep sessions",
                     "Set HUTCH_HOME.");
  }
  TRY(isolation::set_capacity(host, sys::own_variable("HUTCH_CAPACITY")));
  return host;
}

namespace isolation {

Result<std::string> helper_program(const Host& host, const std::string& name) {
  const Result<std::string> path = sys::real_path(host.helpers / name);
  if (path) return path;
  return sys::fail(ErrorCode::HostNotReady, path.error().message,
                   "Install hutch whole, or set HUTCH_HELPERS to the directory of " + name + ".");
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

}  // namespace isolation
}  // namespace hutch
