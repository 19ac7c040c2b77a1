// Who may reach into a sandbox: the holder of its access token, or of a URL signed with that token.

#include "audit/chain.hpp"
#include "base/sys/text.hpp"
#include "front/e2b/handlers.hpp"

namespace hutch::e2b {
namespace {

tl::unexpected<rest::Problem> not_let_in(std::string why) {
  return rest::refuse(401, ErrorCode::PermissionDenied, std::move(why));
}

/// A signature is "v1_" and then a SHA-256 hash in base64, without padding.
std::string hash_in_signature(const std::string& signature) {
  if (!signature.starts_with("v1_")) return {};
  std::string hexadecimal;
  for (const unsigned char byte : json::from_base64(signature.substr(3) + "=").value_or("")) {
    hexadecimal += "0123456789abcdef"[byte >> 4];
    hexadecimal += "0123456789abcdef"[byte & 15];
  }
  return hexadecimal;
}

/// Such a URL does not name its sandbox, so each sandbox's token is tried.
Handled<> sign_in_by_signature(const Call& call) {
  const rest::Exchange& exchange = call.request.exchange;
  const std::string& method = exchange.head().method;
  if (exchange.path() != "/files" || (method != "GET" && method != "POST"))
    return not_let_in("the request has no E2b-Sandbox-Id header");
  const std::string path = TRY(call.query("path"));
  const std::string user = TRY(call.query("username"));
  const std::string expiry = TRY(call.query("signature_expiration"));
  // The parts are joined by colons, so one in the name could pass for the end of another path.
  if (path.size() > PATH_MAX || user.size() > NAME_MAX || expiry.size() > 20 ||
      user.find(':') != std::string::npos)
    return not_let_in("invalid signature");
  const std::string before = path + (method == "GET" ? ":read:" : ":write:") + user + ":";
  const std::string after = expiry.empty() ? "" : ":" + expiry;
  // Hashes of the two are compared, so that the time taken reveals nothing of the right one.
  const std::string given = audit::sha256({hash_in_signature(TRY(call.query("signature")))});
  const std::vector<Sandboxes::Summary> all = call.sandboxes.all();
  const auto signer = std::ranges::find_if(all, [&](const Sandboxes::Summary& known) {
    return audit::sha256({audit::sha256({before, known.access_token, after})}) == given;
  });
  if (signer == all.end()) return not_let_in("invalid signature");
  if (!expiry.empty() && sys::to_integer<std::int64_t>(expiry).value_or(0) < std::time(nullptr))
    return not_let_in("signature is already expired");
  return call.sign_in_with(signer->access_token, signer->id);
}

Handled<> sign_in_by_token(const Call& call) {
  const http::Head& head = call.request.exchange.head();
  const std::string id = head.field("e2b-sandbox-id");
  // For contexts, the Python SDK sends only the second header. Both carry the same token.
  const char* header =
      head.count("x-access-token") > 0 ? "x-access-token" : "e2b-traffic-access-token";
  if (call.sign_in_with(head.field(header), id)) return {};
  // A sandbox's token goes with it, and its holder has to learn that the sandbox has gone.
  const auto known = call.sandboxes.find([&](const Sandboxes::Summary& summary) {
    return summary.id.starts_with(id) && (summary.id == id || without_tenant(summary.id) == id);
  });
  // Deleting a session revokes its token first.
  if (!known || !call.sandboxes.read(known->id) ||
      audit::sha256({known->access_token}) == audit::sha256({head.field(header)}))
    return not_running();
  return not_let_in("the sandbox's access token is missing or wrong");
}

Handled<Record> read_running(const Call& call) {
  Record record = TRY(call.sandboxes.read(call.request.session));
  if (!record.is_paused) return record;
  if (!record.auto_resume || !record.kept_memory)
    return not_running("It is paused, so connect to it first");
  return call.update([&](Record& changed) -> Handled<> {
    TRY(call.perform("resume"));
    if (changed.is_paused) changed.run_for(std::max(changed.timeout, kUsualTimeout));
    return {};
  });
}

}  // namespace

Handled<Record> Call::enter() const {
  const bool is_named = request.exchange.head().count("e2b-sandbox-id") > 0;
  TRY(is_named ? sign_in_by_token(*this) : sign_in_by_signature(*this));
  Handled<Record> record = read_running(*this);
  if (!record && record.error().status == 404) return not_running();
  // E2B lets the holder of the token run commands as any user of the image.
  request.may_choose_user = true;
  return record;
}

}  // namespace hutch::e2b
