#pragma once

#include "front/rest/listener.hpp"
#include "front/rest/routes.hpp"

namespace hutch::rest {

/// Serves one client's requests until it leaves.
void serve_connection(Service& service, const Listener& listener, const sys::Fd& socket,
                      Clients::Handle client);

}  // namespace hutch::rest
