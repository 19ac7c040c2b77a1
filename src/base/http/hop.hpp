#pragma once

#include "base/http/message.hpp"

namespace hutch::http {

/// For a proxy. Drops what was meant for this hop alone, and states the body's framing afresh.
void prepare_for_next_hop(Head& head, bool chunked);

}  // namespace hutch::http
