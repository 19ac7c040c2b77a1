#include <unistd.h>

#include <csignal>

#include "isolation/host.hpp"
#include "session/keeper.hpp"

/// hutch-keeper HOME CAPACITY ID, with its first client on descriptor 3. A draft has a path for its
/// ID.
int main(int argc, char** argv) {
  using namespace hutch;
  sys::Socket client{sys::Fd(3)};
  if (argc != 4 || !client.fd().status()) {
    (void)sys::write_all(STDERR_FILENO, "hutch-keeper is started by hutch, not by hand\n", {});
    return 125;
  }
  // It may outlive its starter, which should be left no child to reap and no directory in use.
  if (chdir("/") < 0 || fork() != 0) return 0;
  sys::raise_descriptor_limit();

  Host host{argv[1], std::filesystem::path(argv[0]).parent_path()};
  const bool kept = isolation::set_capacity(host, argv[2]) &&
                    session::keep_session(host, argv[3], std::move(client));
  return kept ? 0 : 125;
}
