// The verbs that examine the host: doctor and verify.

#include "front/cli/options.hpp"
#include "host/verify.hpp"
#include "host/virtual_machines.hpp"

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
  auto& options = parser.make<PolicyOptions>();
  parser.optional("-p,--policy", "FILE", options.file, "A policy whose isolation has to work")
      .optional("--isolation", "vm", options.isolation, "Fail unless virtual machines work")
      .does([&](Context& context) -> Result<int> {
        const Policy policy = TRY(options.policy());
        std::vector<Check> checks = doctor(context.host);
        checks.insert(checks.end() - 1, host::check_virtual_machines(context.host, policy));
        return report_checks(checks, context);
      });
}

void define_verify(Parser parser) {
  auto& options = parser.make<PolicyOptions>();
  options.add_to(parser);
  parser.does([&](Context& context) -> Result<int> {
    return report_checks(TRY(host::verify(context.host, TRY(options.policy()))), context);
  });
}

}  // namespace hutch::cli
