#include "service/api/rows.hpp"

namespace hutch::api {
namespace {

std::vector<Operation> make_table() {
  std::vector<Operation> table;
  for (const auto part : {rows::for_commands, rows::for_files, rows::for_sessions,
                          rows::for_servers, rows::for_previews})
    std::ranges::move(part(), std::back_inserter(table));
  for (Operation& operation : table) {
    if (operation.route.path.empty())
      operation.route.path = std::string("/v1/sessions/{id}/") + operation.name;
  }
  return table;
}

}  // namespace

std::span<const Operation> operations() {
  static const std::vector<Operation> table = make_table();
  return table;
}

}  // namespace hutch::api
