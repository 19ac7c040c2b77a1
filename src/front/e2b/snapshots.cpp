// E2B's snapshots, which are hutch's templates.

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "front/e2b/handlers.hpp"

namespace hutch::e2b {
namespace {

/// E2B adds this tag to a name that has none.
std::string without_default_tag(const std::string& name) {
  constexpr std::string_view kTag = ":default";
  return name.ends_with(kTag) ? name.substr(0, name.size() - kTag.size()) : name;
}

/// How the name of a snapshot starts if the client gave none.
std::string unnamed_prefix(const std::string& sandbox) { return "snapshot-" + sandbox + "-"; }

Json snapshot_form(const std::string& name) {
  return {{"snapshotID", name}, {"names", Json::array({name})}};
}

Handled<> check_is_snapshot(const Json& image) {
  if (image.value("is_template", false)) return {};
  return sys::fail(ErrorCode::PermissionDenied,
                   sys::quoted(json::text(image, "name")) + " is an image, not a snapshot",
                   "The operator manages images with `hutch image`.");
}

}  // namespace

Handled<Json> find_image(const Call& call, const std::string& template_name) {
  Handled<Json> image = call.perform("show_image", {{"name", without_default_tag(template_name)}});
  if (image || (image.error().status != 404 && image.error().status != 400)) return image;
  return sys::fail(ErrorCode::NotFound, "template " + sys::quoted(template_name) + " not found",
                   "Use base, code-interpreter-v1, a snapshot or one of the server's images.");
}

Handled<> create_snapshot(const Call& call) {
  TRY(call.open());
  TRY(refuse_retry_key(call));
  const Json body = TRY(call.body({{"name", Text}, {"memory", Flag}}));
  if (body.value("memory", false))
    return unsupported("snapshots of memory", "A snapshot holds only files.");
  std::string name = without_default_tag(json::text(body, "name"));
  if (name.empty()) name = unnamed_prefix(without_tenant(call.subject)) + TRY(sys::random_name());
  if (is_built_in(name))
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(name) + " is a built-in template");
  if (const Handled<Json> replaced = find_image(call, name)) TRY(check_is_snapshot(*replaced));
  TRY(call.perform("commit", {{"name", name}}));
  TRY(call.update([&](Record& record) -> Handled<> {
    record.snapshots.insert(name);
    return {};
  }));
  return call.reply(201, snapshot_form(name));
}

Handled<> list_snapshots(const Call& call) {
  const std::string sandbox = TRY(call.query("sandboxID"));
  const std::string wanted = without_default_tag(TRY(call.query("name")));
  TRY(call.sign_in(sandbox));
  const Record source = call.sandboxes.read(call.request.session).value_or(Record());
  const Json listed = TRY(call.perform("list_images"));
  std::vector<std::pair<std::string, Json>> items;
  for (const Json& image : listed["images"]) {
    const std::string name = json::text(image, "name");
    const bool is_from_sandbox = sandbox.empty() || source.snapshots.contains(name) ||
                                 name.starts_with(unnamed_prefix(sandbox));
    if (check_is_snapshot(image) && is_from_sandbox && (wanted.empty() || name == wanted))
      items.emplace_back(json::text(image, "created") + name, snapshot_form(name));
  }
  return reply_with_page(call, std::move(items), false);
}

Handled<> delete_snapshot(const Call& call) {
  TRY(call.sign_in());
  const Json image = TRY(find_image(call, call.subject));
  TRY(check_is_snapshot(image));
  TRY(call.perform("delete_image", {{"name", image["name"]}}));
  return call.reply_nothing();
}

Handled<> show_alias(const Call& call) {
  TRY(call.sign_in());
  if (!is_built_in(call.subject)) TRY(find_image(call, call.subject));
  return call.reply(200, {{"templateID", call.subject}, {"public", false}});
}

}  // namespace hutch::e2b
