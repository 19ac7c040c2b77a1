#pragma once

#include <stop_token>

#include "front/rest/routes.hpp"

namespace hutch::rest {

/// Until it is asked to stop, this reloads whenever the signalfd `hangups` can be read, stops idle
/// sandboxes, deletes expired sessions and watches the tenants' disks.
void keep_up(const std::stop_token& stop, Service& service, const sys::Fd& hangups);

}  // namespace hutch::rest
