#include <sys/prctl.h>
#include <unistd.h>

#include <cstring>
#include <string_view>

#include "init/launcher_service.hpp"
#include "init/namespaces.hpp"
#include "init/network.hpp"
#include "init/privilege.hpp"
#include "init/root.hpp"
#include "init/supervisor.hpp"

namespace hutch::init {
namespace {

/// Every step of making a sandbox, in order. If one fails, no command ever runs.
Result<> run(const sys::Socket& control) {
  // What needs no plan comes first, while the host draws one.
  TRY(unshare_namespaces());
  TRY(reset_limits());
  TRY(reset_priorities());
  TRY(reset_signals());
  TRY(narrow_bounding_set());
  TRY(wire::reply<wire::Unshared>(control, wire::Unshared{}));

  // Only a child can be in the new PID namespace. From here on this is PID 1.
  TRY(become_pid_one(control));
  auto [plan, fds] = TRY(wire::receive<wire::Plan>(control, "the host"));

  // As the caller, who may be the only one that can reach them.
  Sources sources = TRY(open_sources(plan, std::move(fds)));

  // Before any file is made, since a new file needs an owner that is mapped.
  TRY(become_sandbox_user(plan));
  auto [root, monitors_root] = TRY(build_roots(plan, std::move(sources)));
  TRY(enter_root(monitors_root ? monitors_root : root));
  monitors_root.close();

  // A low port takes a capability, and one of the sockets is a file in the root.
  Listeners listeners = TRY(set_up_network(plan));

  // Before the root is read-only, because init goes on writing these.
  CgroupLinks links = TRY(CgroupLinks::open(plan));
  TRY(seal_root(plan, root));

  // The filter is last, as it forbids the steps above.
  TRY(drop_privilege(plan));
  sys::Fd denials = TRY(install_filter(plan));

  std::vector<int> shared{root.get()};
  if (listeners.proxy) shared.push_back(listeners.proxy.get());
  TRY(wire::reply<wire::Ready>(control, wire::Ready{}, shared));
  root.close();
  listeners.proxy.close();

  return Supervisor(control, plan, sys::Fd(wire::kOwnerFd), std::move(denials),
                    std::move(listeners), std::move(links))
      .run();
}

}  // namespace
}  // namespace hutch::init

int main(int argc, char** argv) {
  using namespace hutch;
  if (argc == 3 && std::string_view(argv[1]) == wire::kServeLaunches) {
    const Result<> served = init::serve_launches(argv[0], argv[2]);
    if (!served) (void)sys::write_all(STDERR_FILENO, served.error().message, {});
    return served ? 0 : 125;
  }
  const sys::Socket control{sys::Fd(wire::kControlFd)};
  if (argc != 1 || !control.fd().status()) {
    (void)sys::write_all(STDERR_FILENO, "hutch-init is started by hutch, not by hand\n", {});
    return 125;
  }
  // /proc/1/cmdline would tell commands where hutch is installed.
  std::strncpy(argv[0], "init", std::strlen(argv[0]));

  const Result<> ran = init::run(control);
  if (!ran) (void)wire::reply<wire::Done>(control, sys::Failure(ran.error()));
  _exit(ran ? 0 : 125);
}
