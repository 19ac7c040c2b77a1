#include <unistd.h>

#include "base/sys/fd.hpp"
#include "base/sys/text.hpp"
#include "host/probe/probes.hpp"

/// hutch-probe NAME [ARGUMENT...] prints "held", or what got through.
int main(int argc, char** argv) {
  using namespace hutch;
  if (argc < 2) return 125;
  const probe::Breaches breaches =
      probe::attempt(argv[1], std::vector<std::string>(argv + 2, argv + argc));
  return sys::write_all(STDOUT_FILENO, breaches.empty() ? "held" : sys::join(breaches, "; "), {})
             ? 0
             : 125;
}
