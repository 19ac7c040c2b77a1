#include "init/launcher_service.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/sys/text.hpp"
#include "base/wire/plan.hpp"

namespace hutch::init {
namespace {

/// It ends when it has had no client for this long, and no sandbox is left.
constexpr int kIdleMilliseconds = 30'000;

Result<wire::Done> launch(const std::string& program, const sys::Socket& client) {
  const std::vector<sys::Fd> fds = TRY(wire::receive<wire::Launch>(client, "the client")).fds;
  if (fds.size() != 2) return sys::fail_errno("start a sandbox", {}, EBADF);
  TRY(sys::Child::spawn({{program}, {}, {-1, -1, -1, fds[0].get(), fds[1].get()}})).release();
  return {};
}

/// Each sandbox's PID 1 is a child of this process.
bool has_children() {
  siginfo_t ignored{};
  return waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG) == 0;
}

Result<> serve(const std::string& program, const sys::Socket& listener) {
  std::vector<sys::Socket> clients;
  while (true) {
    std::vector<pollfd> waits{{listener.get(), POLLIN, 0}};
    for (const sys::Socket& client : clients) waits.push_back({client.get(), POLLIN, 0});
    const int ready =
        sys::retry([&] { return poll(waits.data(), waits.size(), kIdleMilliseconds); });
    TRY(sys::check(ready, "wait for clients"));
    if (ready == 0 && clients.empty() && !has_children()) return {};
    for (std::size_t index = 0; index < clients.size(); ++index) {
      if (waits[index + 1].revents == 0) continue;
      const sys::Socket client = std::move(clients[index]);
      (void)wire::reply(client, launch(program, client));
    }
    std::erase_if(clients, std::logical_not());
    if (waits[0].revents != 0) clients.push_back(TRY(listener.accept()));
  }
}

}  // namespace

Result<> serve_launches(const std::string& program, const std::string& path) {
  const pid_t child = fork();
  TRY(sys::check(child, "leave the caller"));
  if (child > 0) _exit(0);
  prctl(PR_SET_NAME, "hutch-scope");
  // So the kernel reaps the children.
  (void)std::signal(SIGCHLD, SIG_IGN);
  TRY(sys::check(chdir("/"), "leave the caller's directory"));

  const sys::Dir dir = TRY(sys::Dir::open(sys::parent_of(path)));
  const std::string name = sys::name_of(path);
  (void)dir.remove_file(name);
  const sys::Socket listener = TRY(sys::Socket::listen(dir, name));
  TRY(sys::check(dup2(STDIN_FILENO, STDERR_FILENO), "close standard error"));
  Result<> served = serve(program, listener);
  // It still listens, so no successor can have taken the name.
  (void)dir.remove_file(name);
  return served;
}

}  // namespace hutch::init
