#pragma once

#include "front/e2b/sandboxes.hpp"

namespace hutch::e2b {

using rest::Handled;

/// One request to E2B's API.
struct Call {
  rest::Request& request;
  Sandboxes& sandboxes;
  std::string subject;  ///< What stood for "*" in the route, decoded.

  /// Signs in with the API key, to the sandbox `id` or to none.
  Handled<> sign_in(const std::string& id = {}) const;

  /// Signs in with the API key to the sandbox that the route names.
  Handled<Record> open() const;

  /// Signs in with the access token of the sandbox `id`, which may have its tenant's suffix.
  Handled<> sign_in_with(const std::string& access_token, const std::string& id) const;

  /// Signs in with an access token to the running sandbox that the request is for.
  Handled<Record> enter() const;

  /// Gives the data of an operation's answer.
  Handled<Json> perform(std::string_view operation, const Json& arguments = Json::object(),
                        rest::Streams streams = {}) const;

  /// Changes the record of the sandbox that the request has signed in to.
  Handled<Record> update(const std::function<Handled<>(Record&)>& change) const {
    return sandboxes.update(request.session, change);
  }

  /// The body, without its null members. Each other member has to fit one of `known`, or else be
  /// named in `nested` and be an object.
  Handled<Json> body(std::initializer_list<api::Parameter> known,
                     std::initializer_list<const char*> nested = {}) const;

  /// A parameter of the query. It is empty if there is none.
  [[nodiscard]] Result<std::string> query(std::string_view name) const;

  Handled<> reply(int status, const Json& content) const;
  Handled<> reply_nothing() const;
};

/// Removes an object's null and empty members, and checks the rest as `Call::body` does.
Handled<Json> checked(Json object, std::initializer_list<api::Parameter> known,
                      std::initializer_list<const char*> nested = {});

/// The refusal of something that E2B has and hutch lacks.
tl::unexpected<rest::Problem> unsupported(const std::string& what, std::string hint = {});

/// The SDKs take this status, with these words, to mean that a sandbox is not running.
tl::unexpected<rest::Problem> not_running(std::string hint = {});

/// A problem in E2B's form.
Json error_form(const rest::Problem& problem);

/// For a route that makes something, and cannot tell a retry from a new request.
Handled<> refuse_retry_key(const Call& call);

/// A number of seconds in a checked body.
std::chrono::seconds seconds_in(const Json& body, const char* name, std::chrono::seconds usual);

}  // namespace hutch::e2b
