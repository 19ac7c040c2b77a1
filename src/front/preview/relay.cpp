#include "front/preview/relay.hpp"

#include <poll.h>

#include "base/sys/text.hpp"
#include "front/preview/flow.hpp"

namespace hutch::preview {
namespace {

using namespace std::chrono_literals;
using rest::Handled;
using Framing = Flow::Framing;

constexpr auto kLongestSilence = 15min;
constexpr auto kTimeToFinishHead = 30s;
constexpr int kMaxInterimResponses = 16;

/// With this deadline, a stream times out where it would have waited.
constexpr sys::Instant kNoWaiting{};

tl::unexpected<rest::Problem> bad_gateway(const std::string& reason) {
  return rest::refuse(502, ErrorCode::SandboxFailed,
                      "the server in the sandbox gave no usable answer: " + reason);
}

class Relay {
 public:
  Relay(rest::Exchange& exchange, const sys::Fd& socket, const Ends& ends,
        const Supervision& supervision)
      : exchange_(exchange),
        ends_(ends),
        supervision_(supervision),
        visitor_(exchange.connection()),
        sandbox_(socket.get(), kTimeToFinishHead),
        responses_(sandbox_) {}

  Handled<> run(const http::Head& request) {
    if (request.has_body && !request.is_old &&
        sys::lower(request.field("expect")) == "100-continue")
      TRY(visitor_.write(http::Head{.status = 100}.text()));
    visitor_.set_deadline(kNoWaiting);
    sandbox_.set_deadline(kNoWaiting);
    inward_.emplace(visitor_, exchange_.reader(), sandbox_,
                    request.has_body && !request.length ? Framing::Chunked : Framing::Plain,
                    request_for_sandbox(request, ends_).text());
    while (!is_done()) {
      const bool moved_in = TRY(move_inward());
      const bool moved_out = TRY(move_outward());
      if (moved_in || moved_out) last_moved_ = sys::Clock::now();
      if (!moved_in && !moved_out) TRY(await());
      if (sys::Clock::now() >= next_check_) TRY(supervise());
    }
    exchange_.record_reply(exchange_.status(), keeps_alive_);
    return {};
  }

 private:
  [[nodiscard]] bool is_done() const {
    return outward_ && (outward_->is_done() || (is_websocket_ && inward_ && inward_->is_done()));
  }

  Handled<bool> move_inward() {
    if (!inward_) return false;
    const Result<bool> moved = inward_->step();
    if (moved) {
      is_unanswered_ |= *moved && outward_.has_value();
      return *moved;
    }
    if (!inward_->waits_to_write()) return tl::make_unexpected(rest::Problem(400, moved.error()));
    // A server may refuse an upload before it has read it all. Its answer is still to be read.
    inward_.reset();
    return false;
  }

  Handled<bool> move_outward() {
    if (!outward_) {
      if (responses_.unparsed().empty() && !sandbox_.has_input(kNoWaiting)) return false;
      TRY(read_response());
      return true;
    }
    const bool moved = TRY(outward_->step());
    if (moved) is_unanswered_ = false;
    return moved;
  }

  Handled<> read_response() {
    const http::Head& request = exchange_.head();
    sandbox_.set_deadline(sys::Clock::now() + kTimeToFinishHead);
    const Result<http::Head> response = responses_.response(request.method == "HEAD");
    sandbox_.set_deadline(kNoWaiting);
    if (!response) return bad_gateway(response.error().message);
    const unsigned status = response->status;
    if (status < 100 || status > 599) return bad_gateway("its status is " + std::to_string(status));
    if (status == 101) return begin_websocket(*response);
    if (status >= 200) {
      begin_response(*response);
    } else if (++interim_responses_ > kMaxInterimResponses) {
      return bad_gateway("it sent too many interim responses");
    }
    return {};
  }

  void begin_response(const http::Head& response) {
    const http::Head& request = exchange_.head();
    const bool chunked = response.has_body && !response.length && !request.is_old;
    http::Head head = response_for_visitor(response, ends_, chunked);
    // Some reverse proxies take an upgrade for granted, and would pass on whatever came next.
    keeps_alive_ = request.keep_alive && !request.is_old && request.count("upgrade") == 0 &&
                   exchange_.reader().body_is_done();
    if (!keeps_alive_) head.fields.emplace_back("Connection", "close");
    is_endless_ = sys::lower(response.field("content-type")).starts_with("text/event-stream");
    // If the relay fails from here on, closing the connection shows that the body is unfinished.
    exchange_.record_reply(static_cast<int>(response.status), false);
    outward_.emplace(sandbox_, responses_, visitor_, chunked ? Framing::Chunked : Framing::Plain,
                     head.text());
  }

  Handled<> begin_websocket(const http::Head& response) {
    if (!asks_for_websocket(exchange_.head()) ||
        sys::lower(response.field("upgrade")) != "websocket" || !inward_ || !inward_->is_done())
      return bad_gateway("it switched to a protocol that was not asked for");
    is_websocket_ = true;
    is_endless_ = true;
    exchange_.record_reply(101, false);
    inward_.emplace(visitor_, exchange_.reader(), sandbox_, Framing::Raw,
                    std::string(exchange_.reader().unparsed()));
    outward_.emplace(
        sandbox_, responses_, visitor_, Framing::Raw,
        response_for_visitor(response, ends_, false).text().append(responses_.unparsed()));
    return {};
  }

  Handled<> await() {
    const auto when = [](bool wanted, int events) { return wanted ? events : 0; };
    const bool reads_visitor = inward_ && inward_->waits_to_read();
    // While the visitor is being read, its leaving shows as the end of what it sent.
    const int visitor_events = (reads_visitor ? POLLIN : POLLRDHUP) |
                               when(outward_ && outward_->waits_to_write(), POLLOUT);
    const int sandbox_events = when(!outward_ || outward_->waits_to_read(), POLLIN) |
                               when(inward_ && inward_->waits_to_write(), POLLOUT);
    // A socket that has been closed is always ready, so it is left out unless it is needed.
    std::array waits{pollfd{visitor_.socket(), static_cast<short>(visitor_events), 0},
                     pollfd{sandbox_events != 0 ? sandbox_.socket() : -1,
                            static_cast<short>(sandbox_events), 0}};
    poll(waits.data(), waits.size(), sys::poll_timeout(next_check_));
    if (!reads_visitor && (waits[0].revents & (POLLRDHUP | POLLHUP | POLLERR)) != 0)
      return rest::refuse(400, ErrorCode::InvalidArgument, "the visitor has left");
    return {};
  }

  Handled<> supervise() {
    const sys::Instant now = sys::Clock::now();
    next_check_ = now + 1s;
    TRY(supervision_.check(is_endless_));
    if (std::exchange(is_unanswered_, false)) supervision_.wake();
    if (now < last_moved_ + kLongestSilence) return {};
    return rest::refuse(504, ErrorCode::SandboxFailed, "nothing was sent for 15 minutes");
  }

  rest::Exchange& exchange_;
  const Ends& ends_;
  const Supervision& supervision_;
  http::Stream& visitor_;
  http::Stream sandbox_;
  http::Reader responses_;
  std::optional<Flow> inward_;   ///< Empty once the sandbox has stopped reading.
  std::optional<Flow> outward_;  ///< Empty until the response begins.
  sys::Instant last_moved_ = sys::Clock::now();
  sys::Instant next_check_ = last_moved_ + 1s;
  int interim_responses_ = 0;
  bool keeps_alive_ = false;
  bool is_websocket_ = false;
  bool is_endless_ = false;
  bool is_unanswered_ = false;
};

}  // namespace

Handled<> relay(rest::Exchange& exchange, const http::Head& request, const sys::Fd& socket,
                const Ends& ends, const Supervision& supervision) {
  return Relay(exchange, socket, ends, supervision).run(request);
}

}  // namespace hutch::preview
