// The routes, the Connect protocol in its JSON form, and E2B's forms of errors.

#include "front/envd/envd.hpp"

#include "front/envd/envelopes.hpp"
#include "front/envd/handlers.hpp"
#include "front/rest/access.hpp"

namespace hutch::envd {
namespace {

/// It has exactly one of the three handlers.
struct Method {
  std::string_view path;
  const char* route;  ///< For the log and the metrics.
  Handled<Json> (*unary)(Call&, const Json&) = nullptr;
  Handled<> (*streaming)(Call&, const Json&) = nullptr;
  Handled<> (*plain)(Call&) = nullptr;
  std::string_view verb = "POST";
};

constexpr std::array kMethods{
    Method{"/process.Process/Start", "e2b_start_process", nullptr, start_process},
    Method{"/process.Process/Connect", "e2b_connect_process", nullptr, connect_to_process},
    Method{"/process.Process/StreamInput", "e2b_stream_input", nullptr, stream_input},
    Method{"/process.Process/List", "e2b_list_processes", list_processes},
    Method{"/process.Process/Update", "e2b_resize_terminal", resize_terminal},
    Method{"/process.Process/SendInput", "e2b_send_input", send_input},
    Method{"/process.Process/CloseStdin", "e2b_close_stdin", close_stdin},
    Method{"/process.Process/SendSignal", "e2b_send_signal", send_signal},
    Method{"/filesystem.Filesystem/Stat", "e2b_stat", stat_path},
    Method{"/filesystem.Filesystem/ListDir", "e2b_list_directory", list_directory},
    Method{"/filesystem.Filesystem/MakeDir", "e2b_make_directory", make_directory},
    Method{"/filesystem.Filesystem/Move", "e2b_move", move_path},
    Method{"/filesystem.Filesystem/Remove", "e2b_remove", remove_path},
    Method{"/filesystem.Filesystem/WatchDir", "e2b_watch", nullptr, watch_directory},
    Method{"/filesystem.Filesystem/CreateWatcher", "e2b_create_watcher", create_watcher},
    Method{"/filesystem.Filesystem/GetWatcherEvents", "e2b_watcher_events", get_watcher_events},
    Method{"/filesystem.Filesystem/RemoveWatcher", "e2b_remove_watcher", remove_watcher},
    Method{"/files", "e2b_upload", nullptr, nullptr, upload},
    Method{"/files", "e2b_download", nullptr, nullptr, download, "GET"},
};

struct Verdict {
  const char* code;  ///< Connect's.
  int status;
};

Verdict verdict_on(const rest::Problem& problem) {
  const Error& error = problem.error;
  // To the SDKs, 404 means a file or a process.
  if (error.code == ErrorCode::SessionNotFound) return {"unavailable", kSandboxGone};
  switch (problem.status) {
    case 400:
    case 413: return {"invalid_argument", 400};
    case 401: return {"unauthenticated", 401};
    case 403: return {"permission_denied", 403};
    case 404: return {"not_found", 404};
    case 409:
      if (error.code == ErrorCode::SessionBusy) return {"resource_exhausted", 429};
      return {"invalid_argument", 400};
    case kAlreadyExists: return {"already_exists", 409};
    case 429:
    case 507: return {"resource_exhausted", problem.status};
    case kUnimplemented: return {"unimplemented", problem.status};
    case kSandboxGone:
    case 503: return {"unavailable", problem.status};
    case 408:
    case kDeadlineExceeded: return {"deadline_exceeded", problem.status};
    default: return {"internal", 500};
  }
}

void send_problem(rest::Exchange& exchange, const Method* method, const rest::Problem& problem) {
  const auto [code, status] = verdict_on(problem);
  const Error& error = problem.error;
  const std::string message =
      error.hint.empty() ? error.message : error.message + ". " + error.hint;
  Json form{{"code", code}, {"message", message}};
  if (method != nullptr && method->streaming != nullptr) {
    (void)exchange.stream(kStreamType, envelope(json::dump({{"error", std::move(form)}}), true));
    return exchange.end_stream(kStreamType);
  }
  // A download that has begun is left visibly unfinished.
  if (exchange.status() != 0) return;
  if (exchange.path() == "/files") form["code"] = status;
  if (status == 429 || status == 503) exchange.add_field("Retry-After", "1");
  exchange.reply(status, form);
}

/// Connect's methods name the user as Basic authentication does, with no password.
Result<std::string> user_named(const rest::Exchange& exchange, const Method& method) {
  if (method.plain != nullptr) return TRY(exchange.query("username")).value_or("");
  const std::string header = exchange.head().field("authorization");
  if (!sys::lower(header).starts_with("basic ")) return "";
  const std::string pair = TRY(json::from_base64(sys::trim(std::string_view(header).substr(6))));
  return pair.substr(0, pair.find(':'));
}

Handled<> check_encoding(const http::Head& head, std::string_view wanted_type) {
  const std::string type = sys::lower(head.field("content-type"));
  if (sys::trim(std::string_view(type).substr(0, type.find(';'))) != wanted_type)
    return unsupported("the Content-Type " + sys::quoted(type) + ". Send " +
                       std::string(wanted_type));
  const std::string encoding = head.field("content-encoding");
  if (!encoding.empty() && encoding != "identity") return unsupported("compressed messages");
  return {};
}

class Daemon final : public rest::Front {
 public:
  explicit Daemon(Enter enter) : enter_(std::move(enter)) {}

  [[nodiscard]] bool claims(const rest::Request& request) const override {
    const std::string_view path = request.exchange.path();
    return path == "/files" || path.starts_with("/process.Process/") ||
           path.starts_with("/filesystem.Filesystem/");
  }

  Handled<> handle(rest::Request& request) override {
    rest::Exchange& exchange = request.exchange;
    const auto* found = std::ranges::find_if(kMethods, [&](const Method& method) {
      return method.path == exchange.path() && method.verb == exchange.head().method;
    });
    const Method* method = found == kMethods.end() ? nullptr : found;
    Handled<> handled =
        method != nullptr
            ? serve(request, *method)
            : unsupported(sys::quoted(exchange.head().method + " " + std::string(exchange.path())));
    if (!handled) send_problem(exchange, method, handled.error());
    return handled;
  }

 private:
  Handled<> serve(rest::Request& request, const Method& method) const {
    rest::Exchange& exchange = request.exchange;
    request.route = method.route;
    Call call(request, TRY(enter_(request)));
    // From here on, the request and its body count towards the session's caps.
    request.operation = api::find_operation("list_jobs");
    TRY(rest::authorise(request));
    TRY(call.choose_user(TRY(user_named(exchange, method))));
    if (method.plain != nullptr) return method.plain(call);
    TRY(check_encoding(exchange.head(),
                       method.unary != nullptr ? "application/json" : kStreamType));
    if (method.unary != nullptr) {
      exchange.reply(200, TRY(method.unary(call, TRY(request.json_body()))));
      return {};
    }
    const std::optional<Json> first = TRY(call.receive());
    if (!first) return invalid("the request has no message");
    if (method.streaming != stream_input && TRY(call.receive()))
      return invalid("the request has more than one message");
    TRY(method.streaming(call, *first));
    TRY(exchange.stream(kStreamType, envelope("{}", true)));
    exchange.end_stream(kStreamType);
    return {};
  }

  Enter enter_;
};

}  // namespace

std::unique_ptr<rest::Front> make_front(Enter enter) {
  return std::make_unique<Daemon>(std::move(enter));
}

}  // namespace hutch::envd
