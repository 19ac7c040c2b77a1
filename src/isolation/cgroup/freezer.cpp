#include "isolation/cgroup/freezer.hpp"

#include <fcntl.h>

#include <thread>

#include "base/sys/text.hpp"

namespace hutch::cgroup {

void Freezer::wait_until_frozen(sys::Instant deadline) const {
  const auto is_freezing = [&] {
    if (!unified) return sys::read_file(control()) == "FREEZING\n";
    return sys::read_file(control()) == "1\n" &&
           sys::field(sys::read_file(path + "/cgroup.events").value_or(""), "frozen") == "0";
  };
  while (is_freezing() && sys::Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void Freezer::thaw() const {
  if (const Result<sys::Fd> file = sys::Fd::open(control(), O_WRONLY))
    (void)sys::write_all(file->get(), thawed(), control());
}

}  // namespace hutch::cgroup
