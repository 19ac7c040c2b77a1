#pragma once

#include "base/http/message.hpp"

/// What changes in a message's head on its way between a visitor and a sandbox.
///
/// The server in the sandbox is shown a browser on its own loopback, because development servers
/// refuse any other Host or Origin. Nothing that it sends is trusted.
namespace hutch::preview {

/// The two names of one preview.
struct Ends {
  std::string origin;      ///< As the visitor's browser knows it.
  std::uint16_t port = 0;  ///< On the sandbox's loopback.
};

bool asks_for_websocket(const http::Head& request);

http::Head request_for_sandbox(http::Head request, const Ends& ends);

/// `chunked` says how its body will be sent.
http::Head response_for_visitor(http::Head response, const Ends& ends, bool chunked);

}  // namespace hutch::preview
