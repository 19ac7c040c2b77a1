#pragma once

#include "hutch/session.hpp"

namespace hutch::envd {

/// What `compressed` holds. Reading it fails unless the gzip data is whole.
Source gunzip(Source compressed);

}  // namespace hutch::envd
