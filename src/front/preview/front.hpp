#pragma once

#include "front/args/parser.hpp"
#include "front/rest/front.hpp"

namespace hutch::preview {

/// Adds the flags for previews to `hutch serve`.
rest::FrontMaker define(args::Parser parser);

}  // namespace hutch::preview
