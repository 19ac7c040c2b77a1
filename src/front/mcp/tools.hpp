#pragma once

#include "service/api/operation.hpp"

/// The operations as MCP's tools.
namespace hutch::mcp {

json::Json list_tools(const api::Setting& setting, bool content_only);

/// A tool's own failure is a result, so that the model can read it.
json::Json tool_result(const api::Operation& operation, Result<api::Answer> answer,
                       bool content_only);

}  // namespace hutch::mcp
