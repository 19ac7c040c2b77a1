#include "isolation/namespaces/late_close.hpp"

#include <array>

#include "base/sys/socket.hpp"

namespace hutch::isolation::namespaces {

// A socket that has been sent to itself and closed is garbage, and so is what was sent with it.
// Closing its peer starts the kernel's collector.
void close_in_background(sys::Fd fd) {
  Result<std::pair<sys::Socket, sys::Socket>> ends = sys::Socket::pair();
  if (!ends) return;
  auto& [sender, holder] = *ends;
  (void)sender.send({}, std::array{holder.get(), fd.get()});
  fd.close();
  holder = {};
  sender = {};
}

}  // namespace hutch::isolation::namespaces
