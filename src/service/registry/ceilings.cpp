#include "service/registry/ceilings.hpp"

#include "base/sys/dir.hpp"
#include "base/sys/text.hpp"
#include "policy/ceiling.hpp"
#include "policy/keys.hpp"

namespace hutch::registry {
namespace {

/// A session has this file once a server has taken something from its policy.
constexpr const char* kHeldMark = "held";

Result<> replace_policy(Session& session, const Policy& before, const Policy& after) {
  if (after == before) return {};
  TRY(session.set_policy(after));
  // Without the mark, only a client that still asks for the old policy is refused.
  if (const Result<sys::Dir> dir = sys::Dir::open(session.directory()))
    (void)dir->create_file(kHeldMark, "hutch-held-1\n");
  return {};
}

/// `base` with the TOML on top, and with the stored name of any other image that the TOML names.
Result<Policy> asked_for(const Host& host, const Tenant& tenant, const Policy& base,
                         std::string_view toml) {
  Policy policy = TRY(policy::overlay(base, toml));
  std::string& image = policy.filesystem.image;
  if (image == tenant.shown(base.filesystem.image)) image = base.filesystem.image;
  if (!image.empty() && image != base.filesystem.image)
    image = TRY(find_image(host, tenant, image));
  return policy;
}

/// Such a template holds only what a session on the image `base` could have written itself.
bool is_template_on(const Host& host, const std::string& name, const std::string& base) {
  const Result<ImageInfo> upper = Images::show(host, name);
  const Result<ImageInfo> lower = Images::show(host, base);
  if (!upper || !lower || !upper->is_template || upper->user != lower->user ||
      upper->has_system != lower->has_system)
    return false;
  return std::ranges::mismatch(lower->layers, upper->layers, {}, &LayerInfo::id, &LayerInfo::id)
             .in1 == lower->layers.end();
}

}  // namespace

Result<std::string> find_image(const Host& host, const Tenant& tenant, const std::string& name) {
  if (tenant.is_operator()) return name;
  for (const std::string& stored : {name + tenant.suffix(), name}) {
    if (!tenant.may_use_image(stored)) continue;
    const Result<ImageInfo> image = Images::show(host, stored);
    if (image) return stored;
    const ErrorCode code = image.error().code;
    if (code != ErrorCode::NotFound && code != ErrorCode::InvalidArgument)
      return sys::Failure(image.error());
  }
  // The answer is the same whether or not someone else has an image of that name.
  return sys::fail(ErrorCode::NotFound, "there is no image " + sys::quoted(name),
                   "GET /v1/images lists those that this tenant may use.");
}

Result<Policy> narrowed(const Host& host, const Tenant& tenant, std::string_view toml) {
  Policy policy = TRY(asked_for(host, tenant, tenant.ceiling, toml));
  Policy bound = tenant.ceiling;
  std::string& allowed = bound.filesystem.image;
  const std::string& asked = policy.filesystem.image;
  if (allowed.empty() || (asked != allowed && is_template_on(host, asked, allowed)))
    allowed = asked;
  TRY(policy::check_narrower(bound, policy).map_error([](Error error) {
    if (error.code == ErrorCode::PolicyConflict)
      error.hint = "A client can only narrow the policy that the server's operator has set.";
    return error;
  }));
  return policy;
}

Result<> check_has_policy(const Host& host, const Tenant& tenant, const Session& session,
                          std::string_view toml) {
  const Policy now = TRY(session.policy());
  const Policy asked = TRY(asked_for(host, tenant, now, toml));
  if (asked == now) return {};
  const bool was_held = access((session.directory() / kHeldMark).c_str(), F_OK) == 0;
  if (was_held && TRY(policy::held_to(tenant.ceiling, asked)) == now) return {};
  TRY(narrowed(host, tenant, toml));
  return sys::fail(ErrorCode::PolicyConflict,
                   "the session " + sys::quoted(tenant.shown(session.id())) +
                       " has another policy (" + sys::join(policy::differences(now, asked), "; ") +
                       ")",
                   "Leave the policy out, or replace it with set_policy.");
}

Standing hold_to_ceiling(Session& session, const Policy& ceiling) {
  const Result<Policy> before = session.policy();
  if (!before) return {before.error(), false};
  Result<Policy> held = policy::held_to(ceiling, *before);
  if (!held) return {held.error(), false};
  const Result<> replaced = replace_policy(session, *before, *held);
  if (replaced) return {};

  // What the session holds may not fit these keys. None of them bears on what a file call can read.
  held->limits.disk = before->limits.disk;
  held->limits.disk_enforcement = before->limits.disk_enforcement;
  held->limits.audit = before->limits.audit;
  held->commands = before->commands;
  return {replaced.error(), replace_policy(session, *before, *held).has_value()};
}

}  // namespace hutch::registry
