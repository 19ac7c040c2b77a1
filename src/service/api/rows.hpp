#pragma once

#include "service/api/handlers.hpp"

/// The parts of the table of operations, and the words in which their rows are written.
namespace hutch::api::rows {

using enum Parameter::Type;
using enum Operation::Audience;
using enum Operation::Access;
using enum Operation::Effect;
using registry::Need;
using Body = Route::Body;

inline constexpr bool kRequired = true;

inline Parameter for_programs(const char* name, Parameter::Type type, const char* description) {
  return {name, type, description, false, false};
}

inline std::string argument(const Call& call, const char* name) {
  return json::text(call.arguments, name);
}

std::vector<Operation> for_commands();
std::vector<Operation> for_files();
std::vector<Operation> for_sessions();
std::vector<Operation> for_servers();
std::vector<Operation> for_previews();

}  // namespace hutch::api::rows
