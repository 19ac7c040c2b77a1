#include "init/observer.hpp"

#include <arpa/inet.h>
#include <fcntl.h>

#include <algorithm>

#include "base/sys/text.hpp"

namespace hutch::init {
namespace {

using Kind = wire::Observation::Kind;
using Use = wire::PathCall::Use;

template <class T>
T as(const std::string& bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

struct Destination {
  std::string host;
  std::uint16_t port = 0;
  bool local = false;
};

Destination destination_of(const std::string& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const auto six = as<sockaddr_in6>(address);
  const std::uint16_t port = ntohs(six.sin6_port);
  if (six.sin6_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
    inet_ntop(AF_INET6, &six.sin6_addr, text.data(), text.size());
    return {"[" + std::string(text.data()) + "]", port,
            IN6_IS_ADDR_LOOPBACK(&six.sin6_addr) || IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr)};
  }
  const std::uint32_t four = six.sin6_family == AF_INET6 ? six.sin6_addr.s6_addr32[3]
                                                         : as<sockaddr_in>(address).sin_addr.s_addr;
  inet_ntop(AF_INET, &four, text.data(), text.size());
  return {text.data(), port, four == INADDR_ANY || ntohl(four) >> 24 == IN_LOOPBACKNET};
}

}  // namespace

bool Observer::call_began(const Thread& thread, std::uint64_t number, Arguments arguments) {
  if (number == SYS_connect) {
    see_address(thread, arguments[1], arguments[2]);
  } else if (number == SYS_sendto) {
    see_address(thread, arguments[4], arguments[5]);
  } else if (number == SYS_sendmsg || number == SYS_sendmmsg) {
    const auto message = as<msghdr>(thread.read(arguments[1], sizeof(msghdr)));
    see_address(thread, reinterpret_cast<std::uint64_t>(message.msg_name), message.msg_namelen);
  } else if (plan_.watch == wire::Watch::Everything) {
    const auto* call = std::ranges::find(wire::kPathCalls, number, &wire::PathCall::number);
    return call != wire::kPathCalls.end() && see_path(thread, *call, arguments);
  }
  return false;
}

void Observer::see_address(const Thread& thread, std::uint64_t address, std::uint64_t size) {
  if (address == 0) return;
  const std::string bytes = thread.read(address, std::min(size, sizeof(sockaddr_un)));
  const auto family = as<sa_family_t>(bytes);
  if (family == AF_UNIX && plan_.watch == wire::Watch::Everything && bytes.size() > sizeof family) {
    const std::string path = thread.absolute(AT_FDCWD, &bytes[sizeof family]);
    if (is_watched(path)) note(thread.id(), Kind::Read, path, ENOENT);
  }
  if (family != AF_INET && family != AF_INET6) return;

  const Destination to = destination_of(bytes);
  // glibc sorts the addresses of a name by connecting to port 0 of each.
  if (to.local && to.port == 0) return;
  if (!to.local || !plan_.loopback) {
    note(thread.id(), Kind::Connect, to.host + ":" + std::to_string(to.port));
  } else if (to.port == plan_.proxy_port) {
    note(thread.id(), Kind::Proxy, {});
  } else if (const Command* asker = to.port == 53 ? command_of(commands_, thread.id()) : nullptr) {
    last_asker_ = asker->cgroup();
  }
}

bool Observer::see_path(const Thread& thread, const wire::PathCall& call, Arguments arguments) {
  const auto path_at = [&](int dir, int index) -> std::string {
    const std::string path = thread.read_path(arguments[index]).value_or("");
    if (path.empty() && call.use != Use::Run) return {};
    return thread.absolute(dir < 0 ? AT_FDCWD : static_cast<int>(arguments[dir]), path);
  };
  Pending pending{Kind::Read, path_at(call.dir, call.path)};
  if (call.second_path >= 0 && !is_watched(pending.path)) {
    // Of a rename's two ends, the one outside the writable places is the one that fails.
    std::string second = path_at(call.second_dir, call.second_path);
    if (is_watched(second) || !sys::is_within(second, "/workspace"))
      pending.path = std::move(second);
  }
  constexpr std::uint64_t kWrites = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
  if (call.use == Use::Run) {
    pending.kind = Kind::Run;
  } else if (call.use == Use::Change ||
             (call.use == Use::Open && (arguments[call.path + 1] & kWrites) != 0)) {
    pending.kind = Kind::Write;
    const auto has = [&](const std::string& part) {
      return pending.path.find(part) != std::string::npos;
    };
    if (std::ranges::any_of(plan_.noise, has)) return false;
  } else if (!is_watched(pending.path) ||
             (call.use == Use::Look && sys::is_within(pending.path, "/workspace"))) {
    return false;
  }
  pending_[thread.id()] = std::move(pending);
  return true;
}

void Observer::call_ended(pid_t thread, int error) {
  const auto entry = pending_.extract(thread);
  if (!entry) return;
  const auto& [kind, path] = entry.mapped();
  const bool refused = kind == Kind::Run ? error == EACCES : error == EROFS;
  if (refused || is_watched(path) || (kind == Kind::Run && error == 0)) {
    note(thread, kind, path, error);
  }
}

void Observer::file_grew_too_large(pid_t thread) { note(thread, Kind::FileSize, {}); }

void Observer::name_looked_up(std::string_view name, std::optional<pid_t> process) {
  if (process) return note(*process, Kind::Resolve, name);
  // With no tracing, init cannot tell who asked, and takes it to be the newest command.
  if (plan_.debugging && !commands_.empty()) return commands_.back().note(Kind::Resolve, name);
  const auto asker = std::ranges::find(commands_, last_asker_, &Command::cgroup);
  if (asker != commands_.end()) asker->note(Kind::Resolve, name);
}

bool Observer::is_watched(std::string_view path) const {
  const auto holds = [&](const std::string& top) { return sys::is_within(path, top); };
  return std::ranges::any_of(plan_.watched_paths, holds) &&
         std::ranges::none_of(plan_.own_paths, holds);
}

void Observer::note(pid_t thread, Kind kind, std::string_view target, int number) {
  if (Command* command = command_of(commands_, thread)) command->note(kind, target, number);
}

}  // namespace hutch::init
