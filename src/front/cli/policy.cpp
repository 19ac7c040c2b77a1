#include "front/cli/options.hpp"
#include "isolation/namespaces/layout.hpp"
#include "policy/describe.hpp"
#include "policy/validate.hpp"

namespace hutch::cli {
namespace {

struct ShowOptions : PolicyOptions {
  std::optional<std::string> named;
  std::string checked;
  bool as_toml = false;
};

Result<int> show_policy(ShowOptions& options, const Context& context) {
  if (options.named) options.file = options.named;
  const Policy stated = TRY(options.policy());
  const policy::Expanded expanded = TRY(policy::expand(stated, context.host.home));
  return context.report(json::view(expanded.policy),
                        options.as_toml ? stated.to_toml() : policy::describe(expanded));
}

Result<int> check_policy(const std::string& file, const Context& context) {
  const std::string home = sys::real_path(context.host.home).value_or(context.host.home);
  const Policy policy = TRY(policy::expand(TRY(Policy::load(file)), home)).policy;
  TRY(policy::resolve_mounts(policy, home));
  TRY(sys::real_path(policy.filesystem.root + "/").map_error([](const Error& error) {
    return Error{ErrorCode::InvalidPolicy, "filesystem.root: " + error.message};
  }));
  if (!policy.filesystem.image.empty()) TRY(Images::show(context.host, policy.filesystem.image));
  TRY(isolation::namespaces::Layout(policy).add_programs(policy.filesystem.root));
  return context.report({{"ok", true}}, "ok\n");
}

}  // namespace

void define_policy(Parser parser) {
  auto& options = parser.make<ShowOptions>();
  Parser show = parser.verb("show", "Say in plain words what a policy permits");
  show.optional("FILE", "", options.named, "The default policy unless given")
      .flag("--toml", options.as_toml, "Print every key instead");
  options.add_to(show);
  show.does([&](Context& context) { return show_policy(options, context); });
  parser.verb("check", "Check a policy file, on this host")
      .required("FILE", options.checked, "The policy")
      .does([&](Context& context) { return check_policy(options.checked, context); });
}

}  // namespace hutch::cli
