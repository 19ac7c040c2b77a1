#include "front/mcp/stdio.hpp"

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "base/sys/fd.hpp"
#include "base/sys/text.hpp"
#include "front/mcp/protocol.hpp"

namespace hutch::mcp {
namespace {

constexpr std::size_t kMaxCalls = 32;

class LineServer {
 public:
  LineServer(int output, Session& session, const Command& defaults, bool content_only)
      : output_(output), session_(session), defaults_(defaults), content_only_(content_only) {}
  LineServer(const LineServer&) = delete;
  LineServer& operator=(const LineServer&) = delete;

  /// Quick calls are answered even if the input has ended, as when it is piped in.
  ~LineServer() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    for (Pending& call : calls_) {
      while (!call.ended && std::chrono::steady_clock::now() < deadline)
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    for (Pending& call : calls_) call.cancelled = true;
  }

  void take(std::string_view line) {
    if (line.size() > kMaxMessage)
      return send(fault({}, kInvalidRequest, "the message is larger than 16MiB"));
    line = sys::trim(sys::without_bom(line));
    if (line.empty()) return;
    Result<Json> message = json::parse(line, json::kMaxRequestValues);
    if (!message) return send(fault({}, kParseError, message.error().message));
    const std::string method = json::text(*message, "method");
    const bool is_batch = message->is_array() && !message->empty();
    if (method == "tools/call" || is_batch) return start(*std::move(message));
    if (method == "notifications/cancelled") {
      for (Pending& call : calls_) {
        if (!call.id.is_null() &&
            call.id == json::member(json::member(*message, "params"), "requestId"))
          call.cancelled = true;
      }
    }
    if (const std::optional<Json> response = respond(*message, server_for({}))) send(*response);
  }

 private:
  struct Pending {
    Json id;
    std::atomic<bool> cancelled = false;
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  Server server_for(const std::function<bool()>& cancelled) {
    const auto invoke = [this, cancelled](const api::Operation& operation, const Json& arguments) {
      return operation.call({.session = session_,
                             .arguments = arguments,
                             .defaults = defaults_,
                             .cancelled = cancelled,
                             .cell_defaults = api::shared_interpreter()},
                            api::Operation::Audience::Models);
    };
    return {invoke, [this] { return api::Setting::of(session_); }, content_only_};
  }

  void start(Json message) {
    calls_.remove_if([](const Pending& call) { return call.ended.load(); });
    const Json id = json::member(message, "id");
    if (calls_.size() >= kMaxCalls)
      return send(fault(id, kInternalError, "32 calls are running already"));
    Pending& call = calls_.emplace_back();
    call.id = id;
    call.thread = std::jthread([this, &call, message = std::move(message)] {
      const std::optional<Json> response =
          respond(message, server_for([&] { return call.cancelled.load(); }));
      if (response && !call.cancelled) send(*response);
      call.ended = true;
    });
  }

  void send(const Json& message) {
    const std::string line = json::dump(message) + "\n";
    const std::scoped_lock lock(writing_);
    (void)sys::write_all(output_, line, {});
  }

  int output_;
  Session& session_;
  const Command& defaults_;
  bool content_only_;
  std::mutex writing_;
  std::list<Pending> calls_;
};

}  // namespace

Result<> serve_lines(int input, int output, Session& session, const Command& defaults,
                     bool content_only) {
  LineServer server(output, session, defaults, content_only);
  std::vector<char> block(64 << 10);
  std::string line;
  while (const std::size_t count = TRY(source_of(input)(block))) {
    for (std::string_view bytes(block.data(), count); !bytes.empty();) {
      const std::size_t end = bytes.find('\n');
      if (line.size() <= kMaxMessage) line += bytes.substr(0, end);
      if (end == std::string_view::npos) break;
      server.take(std::exchange(line, {}));
      bytes.remove_prefix(end + 1);
    }
  }
  server.take(line);
  return {};
}

}  // namespace hutch::mcp
