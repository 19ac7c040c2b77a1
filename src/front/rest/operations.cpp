// Turns an HTTP request into a call of a row in the table of operations.

#include "base/sys/text.hpp"
#include "front/rest/access.hpp"
#include "front/rest/receipts.hpp"

namespace hutch::rest {
namespace {

using Audience = api::Operation::Audience;
using Effect = api::Operation::Effect;

/// It is given up before the answer is sent, so that the client's next request finds the room.
using Hold = std::optional<registry::Registry::Lease>;

/// A listing is built in the server's memory, at nearly a kilobyte for each entry.
constexpr std::size_t kMaxListedForSessionTokens = 100'000;

Handled<Json> read_arguments(const Request& request) {
  const api::Operation& operation = *request.operation;
  if (operation.route.body == api::Route::Body::Json) return request.json_body();
  Json arguments = Json::object();
  for (const api::Parameter& parameter : operation.parameters) {
    const std::optional<std::string> text = TRY(request.exchange.query(parameter.name));
    if (!text) continue;
    // A value that cannot be parsed stays text, which the check of the arguments then refuses.
    arguments[parameter.name] = parameter.type == api::Parameter::Type::Text
                                    ? Json(*text)
                                    : json::parse(*text).value_or(Json(*text));
  }
  return arguments;
}

Result<> check_rights_to_arguments(const Request& request, const Json& arguments) {
  if (request.caller.session_token.empty() || request.may_choose_user) return {};
  for (const api::Parameter& parameter : request.operation->parameters) {
    if (!parameter.for_operator || !arguments.contains(parameter.name)) continue;
    return sys::fail(ErrorCode::PermissionDenied,
                     sys::quoted(parameter.name) + " takes the operator's token or a tenant's");
  }
  return {};
}

/// Takes out what tells of the host, and gives sessions and images the names that the caller uses.
void fit_for_client(const Request& request, const api::Operation& operation, Json& data) {
  operation.redact(data);
  const registry::Tenant& tenant = *request.caller.tenant;
  if (tenant.is_operator()) return;
  const auto rename_in = [&](Json& item) {
    for (const char* path : {"/id", "/name", "/image", "/source", "/policy/filesystem/image"}) {
      const Json::json_pointer place(path);
      if (item.contains(place)) item[place] = tenant.shown(item[place].get<std::string>());
    }
  };
  if (sys::contains(std::array{"Session", "Stats", "Image"}, operation.result)) rename_in(data);
  if (operation.result == "Sessions") std::ranges::for_each(data["sessions"], rename_in);
  if (operation.result == "Images") std::ranges::for_each(data["images"], rename_in);
}

Handled<api::Answer> call_on_registry(const Request& request, const Json& arguments, Source input) {
  api::Answer answer =
      TRY(request.operation->call({request.service.registry, request.caller, request.session,
                                   arguments, std::move(input), request.service.preview_origin}));
  fit_for_client(request, *request.operation, answer.data);
  return answer;
}

/// For an operation that takes or gives bytes, which are passed on as they come.
Handled<> perform_transfer(const Request& request, Hold hold, const Json& arguments) {
  Session& session = hold->session();
  Exchange& exchange = request.exchange;
  const api::Operation& operation = *request.operation;
  const auto send = [&](std::string_view bytes) -> Result<> {
    TRY(request.check_still_allowed());
    return exchange.stream(operation.result, bytes);
  };
  const api::Answer answer = TRY(call_for_client(
      request, operation,
      {.session = session, .arguments = arguments, .input = exchange.body(), .output = send},
      Audience::Programs));
  hold.reset();
  if (operation.gives_bytes()) {
    exchange.end_stream(operation.result);
  } else {
    exchange.reply(200, answer.data);
  }
  return {};
}

Handled<> perform_plain_call(const Request& request, Hold hold, const Json& arguments) {
  Session& session = hold->session();
  Exchange& exchange = request.exchange;
  const api::Operation& operation = *request.operation;
  std::optional<Receipt> receipt;
  if (const std::string key = exchange.head().field("idempotency-key"); !key.empty()) {
    receipt = TRY(Receipt::take(session, key, operation.name + json::dump(arguments)));
    if (const auto& earlier = receipt->earlier()) {
      exchange.add_field("Idempotent-Replayed", "true");
      exchange.reply(earlier->status, earlier->body);
      return {};
    }
  }
  // A client that gave a key may come back for the result, so its leaving cancels nothing.
  api::Call call{session, arguments, {}, [&] { return !receipt && exchange.client_has_gone(); }};
  if (operation.streams_output &&
      exchange.head().field("accept").find(kJsonLines) != std::string::npos) {
    call.defaults.on_output = [&](Stream stream, std::string_view bytes) {
      (void)exchange.stream(kJsonLines, json::dump(json::view(json::Output{stream, bytes})) + "\n");
    };
  }
  Result<api::Answer> answer =
      call_for_client(request, operation, std::move(call), Audience::Programs);
  const std::optional<Problem> problem =
      answer ? std::nullopt : std::optional<Problem>(answer.error());
  const Json body = problem ? json::view(problem->error) : std::move(answer->data);
  if (receipt) receipt->complete(problem ? problem->status : 200, body);
  receipt.reset();
  hold.reset();

  if (exchange.status() != 0) {
    TRY(exchange.stream(kJsonLines, json::dump(body) + "\n"));
    exchange.end_stream(kJsonLines);
  } else if (problem) {
    exchange.reply(*problem);
  } else {
    exchange.reply(200, body);
  }
  return {};
}

}  // namespace

Handled<registry::Registry::Lease> lease_session(const Request& request,
                                                 const api::Operation& operation) {
  for (const Front* front : request.service.fronts) TRY(front->check_operation(request, operation));
  const bool adds = operation.effect == Effect::Changes;
  auto lease = TRY(request.service.registry.lease(
      request.session, operation.need, adds ? registry::Use::Add : registry::Use::ReadOrRemove));
  // Since the token was checked, the session may have been deleted and another made with its ID.
  TRY(request.check_still_allowed());
  return lease;
}

Result<api::Answer> call_for_client(const Request& request, const api::Operation& operation,
                                    api::Call call, Audience audience) {
  Service& service = request.service;
  call.cancelled = [&, by_client = std::move(call.cancelled)] {
    return service.cancelling || (by_client && by_client()) || !request.check_still_allowed();
  };
  if (!request.caller.session_token.empty()) call.max_listed = kMaxListedForSessionTokens;
  call.cell_defaults = api::shared_interpreter();
  call.image_suffix = request.caller.tenant->suffix();
  api::Answer answer = TRY(operation.call(call, audience));
  fit_for_client(request, operation, answer.data);
  if (operation.effect == Effect::Stops) service.registry.note_stop(request.session);
  if (operation.effect == Effect::Frees) service.registry.note_freed(request.session);
  // This comes before the answer, so a job that a client knows of survives a crash.
  if (operation.need == registry::Need::LastingCommand ||
      (operation.result == "Result" && json::member(answer.data, "job").is_number()))
    service.registry.keep_across_restarts(request.session);
  service.metrics.count_answer(request.session, operation, answer.data);
  return answer;
}

Handled<api::Answer> perform(Request& request, std::string_view operation, const Json& arguments,
                             Streams streams) {
  const auto row = std::ranges::find(api::operations(), operation, &api::Operation::name);
  if (row == api::operations().end())
    return sys::fail(ErrorCode::NotFound, "there is no operation " + sys::quoted(operation));
  request.operation = &*row;
  TRY(authorise(request));
  if (request.service.draining)
    return refuse(503, ErrorCode::HostNotReady, "the server is shutting down");
  TRY(check_rights_to_arguments(request, arguments));
  if (!row->is_on_session()) return call_on_registry(request, arguments, std::move(streams.input));
  const auto lease = TRY(lease_session(request, *row));
  api::Call call{.session = lease.session(),
                 .arguments = arguments,
                 .cancelled = std::move(streams.cancelled),
                 .input = std::move(streams.input),
                 .output = std::move(streams.output)};
  call.defaults.on_output = std::move(streams.on_output);
  return TRY(call_for_client(request, *row, std::move(call), Audience::Programs));
}

Handled<> perform_operation(const Request& request) {
  const api::Operation& operation = *request.operation;
  const Json arguments = TRY(read_arguments(request));
  TRY(check_rights_to_arguments(request, arguments));
  if (!operation.is_on_session()) {
    request.exchange.reply(200,
                           TRY(call_on_registry(request, arguments, request.exchange.body())).data);
    return {};
  }
  auto lease = TRY(lease_session(request, operation));
  return operation.is_plain_call() ? perform_plain_call(request, std::move(lease), arguments)
                                   : perform_transfer(request, std::move(lease), arguments);
}

}  // namespace hutch::rest
