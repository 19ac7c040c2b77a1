#include "init/observer.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/sys/text.hpp"
#include "init/denials.hpp"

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
  } else if (const wire::PathCall* call = wire::find_path_call(static_cast<long>(number))) {
    if (call->use == Use::Run) last_caller_ = Thread(0);
    if (call->use == Use::Run && plan_.watch == wire::Watch::Everything) {
      const int dir = call->dir < 0 ? AT_FDCWD : static_cast<int>(arguments[call->dir]);
      programs_[thread.id()] =
          thread.absolute(dir, thread.read_path(arguments[call->path]).value_or(""));
      return true;
    }
    if (const std::optional<Sighting> seen = paths_.judge(thread, *call, arguments))
      note(thread.id(), seen->kind, seen->path, seen->error);
  }
  return false;
}

bool Observer::let_run(const sys::Fd& listener, const seccomp_notif& notice) {
  // Only the call's number decides this, and no other thread can change that.
  const wire::PathCall* call =
      is_native(notice.data) ? wire::find_path_call(notice.data.nr) : nullptr;
  if (call == nullptr || !call->is_never_denied()) return false;
  const auto caller = static_cast<pid_t>(notice.pid);
  if (last_caller_.id() != caller) last_caller_ = Thread(caller);
  std::array<std::uint64_t, 6> arguments{};
  std::ranges::copy(notice.data.args, arguments.begin());
  const std::optional<Sighting> seen = paths_.judge(last_caller_, *call, arguments);
  if (call->use == Use::Run) last_caller_ = Thread(0);
  seccomp_notif_resp reply{.id = notice.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  // If a signal came first, the call will be made again, and is counted then.
  if (ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &reply) == 0 && seen)
    note(caller, seen->kind, seen->path, seen->error);
  return true;
}

void Observer::see_address(const Thread& thread, std::uint64_t address, std::uint64_t size) {
  if (address == 0) return;
  const std::string bytes = thread.read(address, std::min(size, sizeof(sockaddr_un)));
  const auto family = as<sa_family_t>(bytes);
  if (family == AF_UNIX && plan_.watch == wire::Watch::Everything && bytes.size() > sizeof family) {
    const std::string path = thread.absolute(AT_FDCWD, &bytes[sizeof family]);
    if (paths_.is_watched(path)) note(thread.id(), Kind::Read, path, ENOENT);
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

void Observer::call_ended(pid_t thread, int error) {
  const auto entry = programs_.extract(thread);
  if (entry && (error == 0 || error == EACCES || paths_.is_watched(entry.mapped())))
    note(thread, Kind::Run, entry.mapped(), error);
}

void Observer::thread_ended(pid_t thread) {
  programs_.erase(thread);
  if (last_caller_.id() == thread) last_caller_ = Thread(0);
}

void Observer::file_grew_too_large(pid_t thread) { note(thread, Kind::FileSize, {}); }

void Observer::name_looked_up(std::string_view name, std::optional<pid_t> process) {
  if (process) return note(*process, Kind::Resolve, name);
  // With no tracing, init cannot tell who asked, and takes it to be the newest command.
  if (plan_.debugging && !commands_.empty()) return commands_.back().note(Kind::Resolve, name);
  const auto asker = std::ranges::find(commands_, last_asker_, &Command::cgroup);
  if (asker != commands_.end()) asker->note(Kind::Resolve, name);
}

void Observer::note(pid_t thread, Kind kind, std::string_view target, int number) {
  if (Command* command = command_of(commands_, thread)) command->note(kind, target, number);
}

}  // namespace hutch::init
