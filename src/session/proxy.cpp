#include "session/proxy.hpp"

#include <sys/socket.h>

#include "base/sys/text.hpp"
#include "base/wire/messages.hpp"
#include "isolation/host.hpp"
#include "policy/environment.hpp"
#include "policy/network.hpp"

namespace hutch::session {
namespace {

constexpr std::size_t kMaxSecret = 16 << 10;

}  // namespace

// With no more orders it ends, once it has logged the connections that were still open.
Proxy::~Proxy() {
  shutdown(orders_.get(), SHUT_RDWR);
  const sys::Instant deadline = sys::Clock::now() + std::chrono::milliseconds(500);
  while (questions_ && sys::Clock::now() < deadline &&
         sys::wait_readable(questions_.get(), deadline))
    answer();
}

Result<wire::Authorities> Proxy::start(const Policy& policy) {
  for (const NetworkRule& rule : policy.network) {
    if (!rule.credential) continue;
    const std::string& name = rule.credential->from_env;
    if (!name.empty()) variables_[name] = sys::own_variable(name.c_str());
    credentials_.push_back(*rule.credential);
    TRY(secret({name, rule.credential->from_file}));
  }
  auto [orders, their_orders] = TRY(sys::Socket::pair());
  auto [questions, their_questions] = TRY(sys::Socket::pair());
  process_ = TRY(sys::Child::spawn(
      {{TRY(isolation::helper_program(store_.host(), "hutch-proxy"))},
       sys::own_variables({"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "no_proxy",
                           "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE",
                           "CURL_CA_BUNDLE"}),
       {-1, -1, -1, their_orders.get(), their_questions.get()}}));
  orders_ = std::move(orders);
  orders_.limit_sending();
  questions_ = std::move(questions);
  their_orders = {};
  return set_rules(policy, wire::kReplyPatience);
}

Result<wire::Authorities> Proxy::set_rules(const Policy& policy,
                                           std::chrono::milliseconds patience) {
  std::erase_if(credentials_, [&](const Credential& credential) {
    return std::ranges::find(policy.network, credential, &NetworkRule::credential) ==
           policy.network.end();
  });
  const wire::ProxyOrder order =
      wire::SetRules{policy::write_rules(policy.network), policy::helper_millicores(policy.limits)};
  return TRY(wire::receive_reply<wire::Authorities>(TRY(wire::request(orders_, order)), "the proxy",
                                                    patience))
      .message;
}

Result<> Proxy::listen(const sys::Fd& socket) const {
  const wire::ProxyOrder order = wire::Listen{};
  TRY(wire::receive_reply<wire::Done>(TRY(wire::request(orders_, order, {socket.get()})),
                                      "the proxy"));
  return {};
}

void Proxy::answer() {
  auto question = wire::receive<wire::ProxyQuestion>(questions_, "the proxy");
  if (!question || question->fds.size() != 1) {
    questions_ = {};
    return process_.end();
  }
  const sys::Socket asker(std::move(question->fds[0]));
  (void)sys::set_nonblocking(asker.fd());
  if (const auto* passed = std::get_if<wire::Passed>(&question->message)) {
    (void)wire::reply(asker, record(*passed));
  } else {
    (void)wire::reply(asker, secret(std::get<wire::AskSecret>(question->message)));
  }
}

Result<wire::Done> Proxy::record(const wire::Passed& passed) {
  if (!passed.denial.empty()) {
    if (denials_.size() == 10 * wire::kMaxObservationsOfAKind) denials_.pop_front();
    const std::string host = passed.host + ":" + std::to_string(passed.port);
    const bool tunnel = passed.path.empty();
    const std::string target = tunnel ? host : passed.method + " " + host + passed.path;
    denials_.emplace_back(sys::Clock::now(),
                          Blocked{Layer::Network, tunnel ? "connect" : "request",
                                  target.substr(0, wire::kMaxTarget), 1, passed.denial});
  }
  TRY(store_.record(
      audit::NetworkRequest{passed.method, passed.host, passed.port, passed.path, passed.denial,
                            passed.status, passed.sent, passed.received},
      variables_));
  return {};
}

Result<std::string> Proxy::secret(const wire::AskSecret& asked) const {
  const bool in_policy = std::ranges::any_of(credentials_, [&](const Credential& credential) {
    return credential.from_env == asked.from_env && credential.from_file == asked.from_file;
  });
  if (!in_policy) return sys::fail(ErrorCode::PermissionDenied, "no rule has that credential");
  const std::string text = asked.from_file.empty()
                               ? variables_.at(asked.from_env)
                               : TRY(sys::read_file(asked.from_file, kMaxSecret));
  const std::string value(sys::trim(sys::without_bom(text)));
  const std::string source =
      "the credential in " + sys::printable(asked.from_env + asked.from_file);
  if (value.empty()) {
    return sys::fail(ErrorCode::InvalidPolicy, source + " is unset or empty",
                     "Give it to the process that starts the sandbox.");
  }
  if (sys::printable(value) != value)
    return sys::fail(ErrorCode::InvalidPolicy, source + " is not one line of text");
  return value;
}

std::vector<Blocked> Proxy::denials_since(sys::Instant since) const {
  std::vector<Blocked> found;
  for (const auto& [when, denial] : denials_) {
    if (when >= since) found.push_back(denial);
  }
  return found;
}

}  // namespace hutch::session
