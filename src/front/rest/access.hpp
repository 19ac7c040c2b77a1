#pragma once

#include "front/rest/front.hpp"

namespace hutch::rest {

/// Checks that whoever signed in may perform the request's operation, and counts the request
/// towards the caps on connections.
Handled<> authorise(Request& request);

}  // namespace hutch::rest
