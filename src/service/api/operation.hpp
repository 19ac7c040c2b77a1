#pragma once

#include <span>
#include <variant>

#include "service/json/views.hpp"
#include "service/registry/registry.hpp"

/// The one table of operations. The HTTP routes, the OpenAPI document, MCP's tools and the Python
/// package's calls are all made from it.
namespace hutch::api {

using json::Json;

struct Parameter {
  enum class Type : std::uint8_t { Text, Flag, Count, Seconds, Texts, TextMap };

  const char* name;
  Type type;
  const char* description;
  bool required = false;
  bool for_models = true;     ///< If false, MCP leaves it out.
  bool is_timeout = false;    ///< `limits.timeout` bounds it.
  bool for_operator = false;  ///< A server refuses it from a session's token.
};

/// A call of an operation on a session that is open.
struct Call {
  Session& session;
  const Json& arguments;
  Command defaults;                   ///< The operator's variables, directory and `on_output`.
  std::function<bool()> cancelled;    ///< It is asked every 50 ms while the operation waits.
  Source input;                       ///< The bytes, for an operation that takes bytes.
  Sink output;                        ///< Where the bytes go, for an operation that gives bytes.
  std::size_t max_listed = SIZE_MAX;  ///< The most entries that a directory's listing may have.
  CellOptions cell_defaults;          ///< Only its `context` and `linger` are used.
  std::string image_suffix;           ///< What follows the name of a template that it makes.
};

/// The cells of a server's or an agent's session share one interpreter, unless they name another.
/// It does not keep the sandbox up once the server or the agent has left.
inline CellOptions shared_interpreter() { return {.context = "main", .linger = {}}; }

/// A call of an operation that makes, lists or deletes a server's sessions or images.
struct RegistryCall {
  registry::Registry& registry;
  const registry::Caller& caller;
  const std::string& id;  ///< The stored ID of the session that the route names, if it names one.
  const Json& arguments;
  Source input;  ///< The bytes, for an operation that takes bytes.

  /// The origin of previews, with "*" for each one's own name. It is empty if the server has none.
  std::string_view preview_origin;
};

struct Image {
  std::string type;
  std::string bytes;
};

struct Answer {
  Json data = Json::object();
  std::function<std::string()> text;  ///< What a model is shown. Without it, the model gets `data`.
  std::vector<Image> images;
  std::vector<std::string> notes;  ///< What hutch did otherwise than it was asked, for a model.
};

/// Where an operation is in the HTTP interface.
struct Route {
  /// What the request's body is. Unless it is JSON, the parameters are in the query.
  enum class Body : std::uint8_t { Json, Bytes, None };

  std::string method = "POST";
  std::string path;  ///< "{id}" stands for a session's ID. The default is /v1/sessions/{id}/NAME.
  Body body = Body::Json;
};

/// The facts about a session that a model is told.
struct Setting {
  Policy policy;
  std::string start_directory;
  bool has_own_workspace = false;
  std::string home_directory;

  /// On an image with a system of its own, who runs commands. It is empty otherwise.
  std::string image_user;

  static Result<Setting> of(const Session& session);
};

struct Operation {
  /// Programs may call every operation. Models get only theirs, as MCP tools.
  enum class Audience : std::uint8_t { Models, Programs };

  /// The least that a server's client must present. The operator's token opens everything.
  /// `Owner` also lets in a tenant, for its own sessions and images.
  enum class Access : std::uint8_t { Anyone, SessionToken, Owner, Operator };

  /// `Frees` is a change that takes up nothing more, so a session may make it when it is past a
  /// limit. `Stops` is one after which the server can also close the session.
  enum class Effect : std::uint8_t { Reads, Changes, Frees, Stops };

  using OnSession = Result<Answer> (*)(const Call&);
  using OnRegistry = registry::Capped<Answer> (*)(const RegistryCall&);

  const char* name;  ///< Also its operationId in OpenAPI.
  const char* description;
  Audience audience = Audience::Programs;
  Access access = Access::Owner;
  Effect effect = Effect::Changes;
  registry::Need need = registry::Need::Storage;  ///< Whether it starts the sandbox or a command.
  Route route;
  std::vector<Parameter> parameters;

  /// The name of a schema in `json::schemas`, or the media type of a result that is bytes.
  std::string_view result;

  /// The members of the result that a server's clients must not see, because they tell of the
  /// host. Each is a path such as "records/*/toml", where "*" is every item of a list.
  std::vector<std::string_view> redacted;

  /// Whether it passes a command's output to `Call::defaults.on_output` as the output comes.
  bool streams_output = false;

  /// Whether a model gets only the answer's images, which every client then shows.
  bool gives_only_images = false;

  /// What a model has to know of this session to use the operation. It follows `description`.
  std::string (*explain)(const Setting&) = nullptr;

  std::variant<OnSession, OnRegistry> perform;

  [[nodiscard]] bool is_on_session() const { return std::holds_alternative<OnSession>(perform); }
  [[nodiscard]] bool gives_bytes() const { return result.find('/') != std::string_view::npos; }

  /// Whether it is on a session, takes JSON and gives JSON. Only such a call can be replayed.
  [[nodiscard]] bool is_plain_call() const {
    return is_on_session() && route.body == Route::Body::Json;
  }

  // These check the arguments, and then perform the operation.
  [[nodiscard]] Result<Answer> call(const Call& call, Audience caller) const;
  [[nodiscard]] registry::Capped<Answer> call(const RegistryCall& call) const;

  /// Removes the `redacted` members from a result.
  void redact(Json& data) const;
};

std::span<const Operation> operations();

/// The plain call of that name, or null if there is none.
const Operation* find_operation(std::string_view name);

/// Fails with `InvalidArgument` unless `arguments` is an object that fits `parameters`.
Result<> check_arguments(std::span<const Parameter> parameters, const Json& arguments,
                         Operation::Audience caller = Operation::Audience::Programs);

/// The JSON Schema of the object that `check_arguments` accepts.
Json schema_of(std::span<const Parameter> parameters,
               Operation::Audience caller = Operation::Audience::Programs);

}  // namespace hutch::api
