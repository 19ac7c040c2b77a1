#include "egress/client.hpp"

#include <sys/socket.h>

#include <thread>

#include "base/http/hop.hpp"
#include "base/sys/relay.hpp"
#include "base/sys/text.hpp"
#include "egress/rewrite.hpp"
#include "policy/address.hpp"

namespace hutch::egress {
namespace {

using namespace std::chrono_literals;

constexpr auto kIdle = 10min;
constexpr auto kHeadTime = 30s;
constexpr std::uint64_t kMaxTransfer = 16ULL << 30;

sys::Failure denied(const std::string& reason) {
  return sys::fail(ErrorCode::PermissionDenied, reason);
}

struct Upstream {
  Upstream(http::Authority to, Dialed made)
      : destination(std::move(to)),
        dialed(std::move(made)),
        stream(dialed.socket.get(), kIdle),
        reader(stream) {}

  http::Authority destination;
  Dialed dialed;
  http::Stream stream;
  http::Reader reader;
};

Result<> copy_body(sys::Pacer& pacer, http::Reader& from, http::Stream& to, bool chunked,
                   std::string pending, std::uint64_t& total) {
  // The head goes with the body if that is here already, and otherwise does not wait for it.
  if (from.unparsed().empty() || chunked) TRY(to.write(std::exchange(pending, {})));
  std::array<char, 64 << 10> block;
  while (const std::size_t count = TRY(from.body(block))) {
    pacer.pace();
    total += count;
    if (total > kMaxTransfer) return sys::fail_errno("pass on more than 16GiB", {}, EFBIG);
    const std::string_view bytes(block.data(), count);
    TRY(chunked || !pending.empty()
            ? to.write(std::exchange(pending, {}).append(chunked ? http::chunk(bytes) : bytes))
            : to.write(bytes));
  }
  return to.write(chunked ? http::chunk({}) : pending);
}

/// Whether a status of 300 or more is waiting to be read.
bool has_refused(const http::Stream& server) {
  constexpr std::size_t kStatus = std::string_view("HTTP/1.1 ").size();
  const std::string start = server.peek();
  return start.size() > kStatus && start[kStatus] >= '3';
}

class Client {
 public:
  Client(Proxy& proxy, int socket) : proxy_(proxy), stream_(socket, kIdle), reader_(stream_) {}

  void serve() {
    for (bool goes_on = true; goes_on && (!reader_.unparsed().empty() ||
                                          stream_.has_input(sys::Clock::now() + kIdle));) {
      proxy_.pacer.pace();
      stream_.set_deadline(sys::Clock::now() + kHeadTime);
      Result<std::optional<http::Head>> head = reader_.request();
      stream_.set_deadline(sys::kNever);
      if (head && !*head) break;
      passed_ = {.method = head ? (*head)->method : "?"};
      if (tunnel_) set_destination(*tunnel_);
      can_reply_ = true;
      logged_ = true;
      goes_on = conclude(
          head ? handle(**head)
               : denied("The proxy takes only HTTP/1.1 and TLS: " + head.error().message + "."));
    }
    stream_.close();
  }

 private:
  /// Says whether the connection can take another request.
  Result<bool> handle(http::Head& head) {
    return head.method == "CONNECT" && !tunnel_ ? open_tunnel(head) : forward(head);
  }

  /// A denial is logged before the client hears of it, so that it is in the command's result.
  bool conclude(const Result<bool>& handled) {
    const bool refused = !handled && handled.error().code == ErrorCode::PermissionDenied;
    if (refused) passed_.denial = handled.error().message;
    if (!handled && can_reply_) passed_.status = refused ? 403 : 502;
    const bool recorded = !logged_ || proxy_.owner.record(passed_).has_value();
    if (!handled && can_reply_)
      (void)stream_.write(last_reply(passed_.status, handled.error().message));
    // A loop of refused requests should not be able to fill the log quickly.
    if (refused) std::this_thread::sleep_for(20ms);
    return recorded && handled.value_or(false);
  }

  void set_destination(const http::Authority& destination) {
    passed_.host = destination.host;
    passed_.port = destination.port;
  }

  Result<bool> open_tunnel(const http::Head& head) {
    passed_.host = head.target.substr(0, 255);
    const std::optional<http::Authority> destination = normalise_authority(head.target, 443);
    if (!destination || head.has_body || !reader_.unparsed().empty())
      return denied("That is not a well-formed CONNECT.");
    set_destination(*destination);
    const Wish wish{*destination};
    const Permit permit = TRY(proxy_.gate.decide(wish));
    Dialed dialed =
        TRY(proxy_.dialer.dial(*destination, permit.may_be_private, Dialer::Route::Tunnel));
    TRY(stream_.write(http::Head{.status = 200}.text()));
    can_reply_ = false;
    passed_.status = 200;

    const std::optional<Hello> hello = TRY(peek_hello());
    if (hello && !names_host(*hello, destination->host))
      return denied("The TLS server name must be the host that was connected to.");
    if (hello && !permit.is_inspected) {
      const Gate::Pass pass =
          proxy_.gate.admit(wish, permit, {stream_.socket(), dialed.socket.get()});
      const sys::Relayed relayed =
          sys::relay(stream_.socket(), dialed.socket.get(), kIdle, [&](const sys::Relayed& so_far) {
            proxy_.pacer.pace();
            return so_far.forwards + so_far.backwards < kMaxTransfer;
          });
      passed_.sent = relayed.forwards;
      passed_.received = relayed.backwards;
      return false;
    }
    // From here each request is checked, and logged, for itself.
    if (hello) TRY(stream_.secure(TRY(proxy_.authority.impersonate(destination->host))));
    tunnel_ = destination;
    spare_ = std::move(dialed);
    logged_ = false;
    return true;
  }

  /// Nothing if the client does not start with TLS. The bytes stay in the socket.
  Result<std::optional<Hello>> peek_hello() {
    constexpr char kHandshake = 0x16;
    std::string bytes(http::kMaxHead, '\0');
    const sys::Instant deadline = sys::Clock::now() + kHeadTime;
    while (sys::Clock::now() < deadline && stream_.has_input(deadline)) {
      const ssize_t count = recv(stream_.socket(), bytes.data(), bytes.size(), MSG_PEEK);
      if (count <= 0 || bytes[0] != kHandshake) return std::nullopt;
      const Result<Hello> hello = read_hello({bytes.data(), static_cast<std::size_t>(count)});
      if (hello && hello->is_whole) return *hello;
      if (!hello || static_cast<std::size_t>(count) == bytes.size() || stream_.peer_has_gone())
        break;
      std::this_thread::sleep_for(5ms);
    }
    return denied("The proxy takes only HTTP/1.1 and TLS.");
  }

  Result<bool> forward(http::Head& request) {
    const Result<http::Authority> destination =
        take_destination(request, tunnel_, stream_.is_secure() ? 443 : 80);
    passed_.path = request.target.substr(0, request.target.find('?'));
    if (!tunnel_) passed_.host = request.field("host").substr(0, 255);
    set_destination(TRY(destination));
    const Wish wish{*destination, request.method, policy::normalise_path(request.target),
                    literal_path(request.target)};
    const Permit permit = TRY(proxy_.gate.decide(wish));
    if (request.method == "CONNECT" ||
        (permit.credential && sys::lower(request.method) == "trace")) {
      return denied("This method is not allowed for this host.");
    }
    if (permit.credential && !stream_.is_secure() && !permit.credential_is_private)
      return denied("Use HTTPS for this host.");
    TRY(reach(*destination, permit));
    const Gate::Pass pass =
        proxy_.gate.admit(wish, permit, {stream_.socket(), upstream_->stream.socket()});
    // A server may refuse an upload before it has read it all, and then stop reading or close.
    http::Stream& far = upstream_->stream;
    far.give_up_when([&] { return has_refused(far); });
    if (const Result<> sent = send_request(request, permit); !sent) {
      if (!has_refused(far)) TRY(sent);
      request.keep_alive = false;
    }
    // A client that has given up should not leave its connection out waiting.
    far.give_up_when([this] { return stream_.peer_has_gone(); });
    return relay_response(request);
  }

  Result<> reach(const http::Authority& destination, const Permit& permit) {
    // A plain credential is shown to no other proxy on its way.
    const bool direct = permit.credential && !stream_.is_secure();
    const auto fits = [&](const Dialed& dialed) {
      return permit.may_be_private || !dialed.is_private;
    };
    if (upstream_ && upstream_->destination == destination && fits(upstream_->dialed) &&
        !upstream_->stream.has_input({}) && direct == is_direct_) {
      return {};
    }
    using enum Dialer::Route;
    const Dialer::Route route = direct ? Direct : (tunnel_ ? Tunnel : Plain);
    Dialed spare = std::exchange(spare_, {});
    upstream_.emplace(destination,
                      spare.socket && fits(spare) && !direct
                          ? std::move(spare)
                          : TRY(proxy_.dialer.dial(destination, permit.may_be_private, route)));
    is_direct_ = direct;
    return stream_.is_secure()
               ? upstream_->stream.secure(TRY(proxy_.trust.expect(destination.host)))
               : Result<>();
  }

  Result<> send_request(const http::Head& request, const Permit& permit) {
    http::Head head = request;
    const bool chunked = request.has_body && !request.length;
    prepare_for_next_hop(head, chunked);
    if (permit.has_paths) head.target = without_dot_segments(head.target);
    if (const Parent* parent = upstream_->dialed.parent) {
      head.target.insert(0, "http://" + upstream_->destination.text());
      if (!parent->authorization.empty())
        head.fields.emplace_back("Proxy-Authorization", parent->authorization);
    }
    if (const auto& credential = permit.credential) {
      const Result<std::string> secret = proxy_.owner.secret(*credential);
      if (!secret)
        return sys::fail(ErrorCode::SystemError, "the credential for this host cannot be read");
      head.erase(credential->header);
      head.fields.emplace_back(credential->header, credential->prefix + *secret);
    }
    if (sys::lower(request.field("expect")) == "100-continue")
      TRY(stream_.write(http::Head{.status = 100}.text()));
    return copy_body(proxy_.pacer, reader_, upstream_->stream, chunked, head.text(), passed_.sent);
  }

  Result<bool> relay_response(const http::Head& request) {
    http::Head response;
    while (response.status < 200)
      response = TRY(upstream_->reader.response(request.method == "HEAD"));
    // One that closed its own side after the request, as `nc -N` does, may still be reading.
    if (stream_.peer_has_gone()) upstream_->stream.give_up_when({});
    passed_.status = static_cast<int>(response.status);
    can_reply_ = false;
    const bool goes_on = request.keep_alive && !request.is_old;
    const bool chunked = response.has_body && !response.length && !request.is_old;
    prepare_for_next_hop(response, chunked);
    if (!goes_on) response.fields.emplace_back("Connection", "close");
    TRY(copy_body(proxy_.pacer, upstream_->reader, stream_, chunked, response.text(),
                  passed_.received));
    if (!response.keep_alive || !upstream_->reader.unparsed().empty()) upstream_->destination = {};
    return goes_on;
  }

  Proxy& proxy_;
  http::Stream stream_;
  http::Reader reader_;
  std::optional<http::Authority> tunnel_;
  Dialed spare_;  ///< Made to check a CONNECT, and used by the first request in it.
  std::optional<Upstream> upstream_;
  bool is_direct_ = false;
  wire::Passed passed_;
  bool can_reply_ = true;
  bool logged_ = true;
};

}  // namespace

std::string last_reply(int status, const std::string& reason) {
  const std::string body = "hutch: " + reason + "\n";
  const http::Head head{.status = static_cast<unsigned>(status),
                        .fields = {{"Content-Type", "text/plain"},
                                   {"Content-Length", std::to_string(body.size())},
                                   {"Connection", "close"}}};
  return head.text() + body;
}

void serve_client(Proxy& proxy, const sys::Fd& socket) { Client(proxy, socket.get()).serve(); }

}  // namespace hutch::egress
