#include "front/e2b/call.hpp"

#include "base/sys/text.hpp"

namespace hutch::e2b {

Handled<> Call::sign_in(const std::string& id) const {
  const Handled<> signed_in =
      rest::sign_in(request, request.exchange.head().field("x-api-key"), id);
  // A sandbox's own token must not be able to extend the sandbox's life.
  if (signed_in ? request.caller.session_token.empty() : signed_in.error().status != 401)
    return signed_in;
  return rest::refuse(401, ErrorCode::PermissionDenied, "the API key is missing or wrong",
                      "Set E2B_API_KEY to the server's HUTCH_TOKEN, or to a tenant's token.");
}

Handled<> Call::sign_in_with(const std::string& access_token, const std::string& id) const {
  // A token that a tenant issued names that tenant. One that the operator issued does not.
  const bool names_tenant = !registry::tenant_in(access_token).empty();
  return rest::sign_in(request, access_token, names_tenant ? without_tenant(id) : id);
}

Handled<Record> Call::open() const {
  TRY(sign_in());
  // An ID that no session could have is not found either.
  if (!sign_in(subject)) return sys::fail(ErrorCode::SessionNotFound, "The sandbox was not found");
  return TRY(sandboxes.read(request.session));
}

Handled<Json> Call::perform(std::string_view operation, const Json& arguments,
                            rest::Streams streams) const {
  return TRY(rest::perform(request, operation, arguments, std::move(streams))).data;
}

Handled<Json> Call::body(std::initializer_list<api::Parameter> known,
                         std::initializer_list<const char*> nested) const {
  return checked(TRY(request.json_body()), known, nested);
}

Result<std::string> Call::query(std::string_view name) const {
  return TRY(request.exchange.query(name)).value_or("");
}

Handled<> Call::reply(int status, const Json& content) const {
  request.exchange.reply(status, content);
  return {};
}

Handled<> Call::reply_nothing() const {
  request.exchange.reply(204, "", "");
  return {};
}

Handled<Json> checked(Json object, std::initializer_list<api::Parameter> known,
                      std::initializer_list<const char*> nested) {
  if (object.is_null()) return Json::object();
  if (!object.is_object()) return sys::fail(ErrorCode::InvalidArgument, "expected a JSON object");
  Json kept = Json::object();
  Json flat = Json::object();
  for (const auto& item : object.items()) {
    const std::string& name = item.key();
    if (item.value().empty()) continue;
    const auto is_it = [&](const api::Parameter& parameter) { return name == parameter.name; };
    if (std::ranges::any_of(known, is_it)) {
      flat[name] = item.value();
    } else if (!sys::contains(nested, name)) {
      return unsupported("the option " + sys::quoted(name));
    } else if (!item.value().is_object()) {
      return sys::fail(ErrorCode::InvalidArgument, sys::quoted(name) + " must be an object");
    }
    kept[name] = std::move(item.value());
  }
  TRY(api::check_arguments({known.begin(), known.size()}, flat));
  return kept;
}

tl::unexpected<rest::Problem> unsupported(const std::string& what, std::string hint) {
  return rest::refuse(501, ErrorCode::InvalidArgument, "hutch does not support " + what,
                      std::move(hint));
}

tl::unexpected<rest::Problem> not_running(std::string hint) {
  return rest::refuse(502, ErrorCode::SessionNotFound, "The sandbox was not found",
                      std::move(hint));
}

Json error_form(const rest::Problem& problem) {
  const Error& error = problem.error;
  return {{"code", problem.status},
          {"message", error.hint.empty() ? error.message : error.message + ". " + error.hint},
          {"error_code", to_string(error.code)}};
}

Handled<> refuse_retry_key(const Call& call) {
  if (call.request.exchange.head().count("idempotency-key") == 0) return {};
  return unsupported("an Idempotency-Key on this route");
}

std::chrono::seconds seconds_in(const Json& body, const char* name, std::chrono::seconds usual) {
  const Json& value = json::member(body, name);
  if (!value.is_number()) return usual;
  return std::chrono::ceil<std::chrono::seconds>(
      std::chrono::duration<double>(value.get<double>()));
}

}  // namespace hutch::e2b
