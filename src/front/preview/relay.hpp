#pragma once

#include "front/preview/headers.hpp"
#include "front/rest/exchange.hpp"

namespace hutch::preview {

/// What a relay asks of the server. It does so at most once a second.
struct Supervision {
  /// An error ends the relay. `is_endless` is true of a WebSocket and of a stream of events.
  std::function<rest::Handled<>(bool is_endless)> check;

  /// The visitor has sent more and the sandbox has not answered, so it may have been paused.
  std::function<void()> wake;
};

/// Passes `request` and the exchange's body to the server at `socket`, and its response back, both
/// at once. After a WebSocket's handshake, it passes bytes both ways until either side closes.
rest::Handled<> relay(rest::Exchange& exchange, const http::Head& request, const sys::Fd& socket,
                      const Ends& ends, const Supervision& supervision);

}  // namespace hutch::preview
