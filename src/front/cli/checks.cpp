// The verbs that examine the host: doctor and verify.

#include "front/cli/options.hpp"
#include "host/verify.hpp"

namespace hutch::cli {
namespace {

Result<int> report_checks(const std::vector<Check>& checks, const Context& context) {
  const bool ok = std::ranges::all_of(checks, &Check::ok);
  std::vector<std::vector<std::string>> rows;
  std::set<std::string> fixes{""};
  for (const Check& check : checks) {
    rows.push_back({check.ok ? "ok" : "FAIL", check.name, check.detail});
    if (fixes.insert(check.fix).second) rows.push_back({"", "", "Fix: " + check.fix});
  }
  TRY(context.report({{"ok", ok}, {"checks", json::view(checks)}}, table(rows)));
  return ok ? 0 : 1;
}

}  // namespace

void define_doctor(Parser parser) {
  parser.does([](Context& context) { return report_checks(doctor(context.host), context); });
}

void define_verify(Parser parser) {
  auto& options = parser.make<PolicyOptions>();
  options.add_to(parser);
  parser.does([&](Context& context) -> Result<int> {
    return report_checks(TRY(host::verify(context.host, TRY(options.policy()))), context);
  });
}

}  // namespace hutch::cli
