#pragma once

#include "front/args/parser.hpp"
#include "front/rest/front.hpp"

namespace hutch::e2b {

/// Adds the flags for E2B's API to `hutch serve`.
rest::FrontMaker define(args::Parser parser);

}  // namespace hutch::e2b
