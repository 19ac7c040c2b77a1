#include "cli/options.hpp"
namespace hutch::cli {
void define_mcp(Parser) {}
}
