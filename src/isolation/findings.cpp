#include "isolation/findings.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/sys/text.hpp"
#include "isolation/paths.hpp"
#include "policy/environment.hpp"
#include "policy/syscalls/table.hpp"
#include "policy/units.hpp"

namespace hutch::isolation {
namespace {

using Seen = wire::Observation::Kind;

constexpr std::string_view kSensitive =
    "/etc/shadow /etc/shadow- /etc/gshadow /etc/sudoers /etc/sudoers.d /etc/ssl/private "
    "/etc/kubernetes /root /home /var/lib/hutch /var/lib/docker /run/secrets /var/run/secrets "
    "/run/docker.sock /var/run/docker.sock /run/containerd /run/podman /run/systemd/private "
    "/proc/1/environ /proc/1/mem /proc/1/root /proc/kcore /dev/mem /etc/ssh/ssh_host_rsa_key "
    "/etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key";

/// Ordinary programs try to keep caches and locks here, and carry on when they cannot.
constexpr std::string_view kNoise =
    "/__pycache__ /.pytest_cache /pytest-cache-files- /var/cache /.uuid /usr/lib/libreoffice/ "
    "/usr/lib64/libreoffice/ "
    "/usr/lib/chromium/extensions /var/spool/libreoffice "
    "/var/lib/libreoffice /.~lock. /run/user /dev/shm /dev/tty";

/// Tools look for a project's files in every directory above them, /home included.
bool is_search_upwards(std::string_view path) {
  if (sys::parent_of(path) != "/home" && !path.starts_with("/home/.") &&
      !path.starts_with("/home/node_modules")) {
    return false;
  }
  const std::string_view name = sys::split(path, "/")[1];
  return name.find('.') != std::string_view::npos || name == "node_modules" || name == "HEAD";
}

std::string family_name(int family) {
  if (family == AF_VSOCK) return "vsock";
  return family == AF_PACKET ? "packet" : "family " + std::to_string(family);
}

/// `name` is empty for a call that hutch does not know.
std::string advice_on_call(std::string_view name, bool killed) {
  const auto is_one_of = [&](std::string_view names) {
    return sys::contains(sys::split(names, " "), name);
  };
  const std::string so =
      killed ? ", so the process that tried was killed." : ", so the call failed with EPERM.";
  // The filter denies clone and ioctl only for what is said here.
  if (is_one_of("clone unshare setns")) {
    return "Making or entering namespaces is not allowed" + so +
           " This is a sandbox already: run the program with its own sandbox off (for Chromium, "
           "add --no-sandbox). Containers cannot run here.";
  }
  if (name == "ioctl") return "Putting input into a terminal is not allowed" + so;
  if (name == "ptrace") {
    return "Tracing a process is not allowed" + so +
           " Debuggers, strace and leak checks need syscalls.debugging in the policy. For a "
           "program built with a sanitizer, set LSAN_OPTIONS=detect_leaks=0.";
  }
  if (is_one_of("mount umount2 chroot pivot_root fsopen open_tree move_mount")) {
    return "Mounting and changing the root are not allowed" + so +
           " Unpack an archive or an image into /workspace instead (an AppImage takes "
           "--appimage-extract).";
  }
  return "This system call is not available" + so + " Trying again will not help." +
         (!name.empty() && syscalls::can_be_added(name)
              ? " The operator can add it to syscalls.allow in the policy."
              : "");
}

std::pair<std::string, std::string> limit_and_advice(const Limits& limits, std::string_view key) {
  using policy::format_size;
  if (key == "timeout")
    return {"", "The command ran out of time. Do less at once, or run it as a background job."};
  if (key == "memory") {
    return {format_size(limits.memory),
            "A process was killed for using too much memory. Work on the data in pieces."};
  }
  if (key == "pids")
    return {std::to_string(limits.pids),
            "There are too many processes and threads. Run fewer at once."};
  if (key == "file_size")
    return {format_size(limits.file_size), "A file reached the largest size allowed. Split it."};
  if (key == "tmp")
    return {format_size(limits.tmp), "/tmp is full. Delete files there, or use /var/tmp."};
  return {format_size(limits.disk.value_or(0)),
          "The session's disk is full. Delete files to go on."};
}

}  // namespace

std::string no_network(const Policy& policy) {
  if (!policy.network.empty()) {
    return "The only way out is HTTP or HTTPS through the proxy in $https_proxy, to the allowed "
           "hosts.";
  }
  return policy.profile == Profile::Coding
             ? "This sandbox has no network. Work with what is installed, or ask the user."
             : "This sandbox has no network. Work with the files in /workspace/uploads.";
}

std::string noexec_advice(std::string_view mount) {
  return std::string(mount) +
         " is mounted noexec, so programs cannot run from it. Put them in the workspace or "
         "/var/tmp.";
}

void set_watched_paths(wire::Plan& plan, const Policy& policy) {
  for (const std::string_view part : sys::split(kNoise, " ")) plan.noise.emplace_back(part);
  // Some hosts have each Python add their authority to this list, which the proxy's has replaced.
  if (plan.proxy_port != 0) plan.noise.emplace_back("/etc/ssl/certs/ca-certificates.crt");
  if (plan.watch != wire::Watch::Everything) return;
  // An image has its own files at those paths.
  for (const std::string_view path : sys::split(plan.root_inside ? "" : kSensitive, " "))
    plan.watched_paths.emplace_back(path);
  for (const std::string& path : policy.audit.sensitive)
    plan.watched_paths.push_back(sys::normalise(path));
  plan.watched_paths.emplace_back(kUploads);
  plan.own_paths.emplace_back(kHome);
  if (!policy.filesystem.account.empty()) plan.own_paths.push_back(policy::home_of(policy));
  for (const Mount& mount : policy.filesystem.mounts)
    plan.own_paths.push_back(sys::normalise(mount.target));
}

Blocked refused_command(const Policy& policy, std::string action, const std::string& name) {
  const std::string allowed = sys::join(policy.commands.value_or(std::set<std::string>()), " ");
  return {Layer::Command, std::move(action), name, 1,
          "This program is not allowed here. Use the shell's built-ins" +
              (allowed.empty() ? "." : " or: " + allowed + ".")};
}

void Findings::add(const wire::Report& report) {
  for (const wire::Observation& seen : report.observations) add(seen);
  if (report.unlisted > 0) {
    add({Layer::Limit, "blocked", std::to_string(wire::kMaxObservationsOfAKind), report.unlisted,
         "More attempts were stopped than are listed here."});
  }
}

void Findings::add(const wire::Observation& seen) {
  const auto network = [&](const char* action, std::string target) {
    add({Layer::Network, action, std::move(target), seen.count, no_network(policy_)}, seen.at);
  };
  switch (seen.kind) {
    case Seen::Syscall: {
      const std::string_view name = seen.target.empty() ? syscalls::name_of(seen.number) : "";
      const bool killed = policy_.profile != Profile::Coding || !seen.target.empty();
      syscall_denied |= killed;
      return add({Layer::Syscall,
                  name.empty() ? "syscall_" + std::to_string(seen.number) : std::string(name),
                  seen.target, seen.count, advice_on_call(name, killed)},
                 seen.at);
    }
    case Seen::Resolve: return network("resolve", seen.target);
    case Seen::Connect:
      // With loopback down, a lookup ends in a try at the resolver, which says nothing new.
      if (seen.target != "127.0.0.1:53") network("connect", seen.target);
      return;
    case Seen::Family: return network("socket", family_name(seen.number));
    case Seen::Proxy: used_proxy = true; return;
    case Seen::FileSize: return add_limit("file_size");
    case Seen::Run:
    case Seen::Write:
    case Seen::Read: return add_path(seen);
  }
}

void Findings::add_path(const wire::Observation& seen) {
  const std::string& path = seen.target;
  const auto filesystem = [&](const char* action, const std::string& hint) {
    add({Layer::Filesystem, action, path, seen.count, hint}, seen.at);
  };
  const bool upload = sys::is_within(path, kUploads);
  if (seen.number == 0) {
    using enum audit::Activity::Kind;
    if (seen.kind == Seen::Run || (upload && path != kUploads)) {
      activity.push_back({seen.kind == Seen::Run ? Ran : Read, path, 0, seen.at, seen.count});
    }
  } else if (seen.kind == Seen::Run && seen.number == EACCES) {
    if ((sys::is_within(path, "/tmp") && !policy_.filesystem.tmp_exec) ||
        sys::is_within(path, "/dev/shm")) {
      filesystem("execute", noexec_advice(sys::is_within(path, "/tmp") ? "/tmp" : "/dev/shm"));
    } else if (policy_.commands && policy_.audit.level == AuditLevel::Full) {
      add(refused_command(policy_, "execute", sys::name_of(path)), seen.at);
    }
  } else if (upload) {
    if (seen.kind == Seen::Write && seen.number == EROFS) filesystem("write", kUploadsAdvice);
  } else if (seen.kind == Seen::Write) {
    filesystem("write", sys::is_within(path, kWorkspace)
                            ? "This path is read-only. If it has to change, ask the user."
                            : kSystemAdvice);
  } else if (path != "/home" && !is_search_upwards(path)) {
    filesystem("read", "This path is not part of the sandbox. Your files are in /workspace.");
  }
}

void Findings::add(Blocked entry, std::chrono::microseconds at) {
  const auto known = std::ranges::find_if(blocked, [&](const Blocked& other) {
    return std::tie(other.layer, other.action, other.target) ==
           std::tie(entry.layer, entry.action, entry.target);
  });
  if (known != blocked.end()) {
    // The file size limit is inferred in two ways, which may both see one event.
    if (entry.action != "file_size") known->count += entry.count;
    return;
  }
  if (entry.layer != Layer::Limit)
    activity.push_back({audit::Activity::Kind::Blocked, {}, blocked.size(), at});
  blocked.push_back(std::move(entry));
}

void Findings::add_limit(std::string_view key, std::uint64_t count) {
  auto [limit, advice] = limit_and_advice(policy_.limits, key);
  add({Layer::Limit, std::string(key), std::move(limit), count, std::move(advice)});
}

}  // namespace hutch::isolation
