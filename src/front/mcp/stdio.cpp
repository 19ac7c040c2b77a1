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
  LineServer(int output, Session& session, const Command& defaults)
      : output_(output), session_(session), defaults_(defaults) {}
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
    if (const std::optional<Json> response = respond(*message, {})) send(*response);
  }

 private:
  struct Pending {
    Json id;
    std::atomic<bool> cancelled = false;
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  void start(Json message) {
    calls_.remove_if([](const Pending& call) { return call.ended.load(); });
    const Json id = json::member(message, "id");
    if (calls_.size() >= kMaxCalls)
      return send(fault(id, kInternalError, "32 calls are running already"));
    Pending& call = calls_.emplace_back();
    call.id = id;
    call.thread = std::jthread([this, &call, message = std::move(message)] {
      const std::optional<Json> response =
          respond(message, [&](const api::Operation& operation, const Json& arguments) {
            return operation.call(
                {session_, arguments, defaults_, [&] { return call.cancelled.load(); }},
                api::Operation::Audience::Models);
          });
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
  std::mutex writing_;
  std::list<Pending> calls_;
};

}  // namespace

Result<> serve_lines(int input, int output, Session& session, const Command& defaults) {
  LineServer server(output, session, defaults);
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
