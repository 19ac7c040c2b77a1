#pragma once

#include "base/sys/connections.hpp"
#include "front/rest/listener.hpp"
#include "front/rest/routes.hpp"

namespace hutch::rest {

/// Gives each new connection a thread, until `stop` can be read.
void accept_clients(Service& service, const Listener& listener, const sys::Fd& stop,
                    sys::Connections& threads);

}  // namespace hutch::rest
