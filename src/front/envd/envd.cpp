#include "front/envd/envd.hpp"

namespace hutch::envd {

// SEAM: not written yet.
std::unique_ptr<rest::Front> make_front(Enter) { return nullptr; }

}  // namespace hutch::envd
