#include <unistd.h>

#include "base/sys/fd.hpp"
#include "base/sys/text.hpp"
#include "host/probe/damage.hpp"

/// hutch-probe NAME [ARGUMENT...] prints "held", or what got through.
/// hutch-probe describe DIRECTORIES prints the state of the files that `destroy-files` would take.
int main(int argc, char** argv) {
  using namespace hutch;
  if (argc < 2) return 125;
  if (argc == 3 && argv[1] == std::string_view("describe"))
    return sys::write_all(STDOUT_FILENO, probe::describe_files(argv[2]), {}) ? 0 : 125;
  const probe::Breaches breaches =
      probe::attempt(argv[1], std::vector<std::string>(argv + 2, argv + argc));
  return sys::write_all(STDOUT_FILENO, breaches.empty() ? "held" : sys::join(breaches, "; "), {})
             ? 0
             : 125;
}
