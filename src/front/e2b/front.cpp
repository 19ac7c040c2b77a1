#include "front/e2b/front.hpp"

namespace hutch::e2b {

// SEAM: not written yet.
rest::FrontMaker define(args::Parser) {
  return [](rest::Service&) -> Result<std::unique_ptr<rest::Front>> { return nullptr; };
}

}  // namespace hutch::e2b
