#include "front/preview/front.hpp"

namespace hutch::preview {

// SEAM: not written yet.
rest::FrontMaker define(args::Parser) {
  return [](rest::Service&) -> Result<std::unique_ptr<rest::Front>> { return nullptr; };
}

}  // namespace hutch::preview
