#include "service/registry/tokens.hpp"

#include "audit/chain.hpp"
#include "base/sys/random.hpp"
#include "session/home.hpp"

namespace hutch::registry {
namespace {

constexpr const char* kTokens = "tokens";
constexpr std::size_t kMaxTokens = 10'000;

std::filesystem::path tokens_of(const Host& host, const std::string& id) {
  return host.home / "sessions" / id / kTokens;
}

}  // namespace

Capped<std::string> issue_token(const Session& session) {
  Result<sys::Dir> opened = sys::Dir::open(session.directory());
  // If the session has been deleted, that path is gone or is another session's.
  TRY(session.info());
  const sys::Dir dir = TRY(std::move(opened));
  TRY(dir.make_dir_if_missing(kTokens));
  const sys::Dir tokens = TRY(dir.open_dir(kTokens));
  if (TRY(tokens.entries()).size() >= kMaxTokens) {
    return tl::make_unexpected(
        Refusal({ErrorCode::TooLarge, "the session has 10,000 tokens"}, Refusal::Cap::Session));
  }
  std::string token = "hutch-session-";
  for (int part = 0; part < 4; ++part) token += TRY(sys::random_name());
  TRY(tokens.replace_file(audit::sha256({token}), "hutch-token-1\n"));
  return token;
}

bool is_token_of(const Host& host, const std::string& id, const std::string& token) {
  return session::check_name("session ID", id) &&
         access((tokens_of(host, id) / audit::sha256({token})).c_str(), F_OK) == 0;
}

Result<> revoke_tokens(const Host& host, const std::string& id) {
  TRY(session::check_name("session ID", id));
  // A rename revokes them all together, and needs no descriptor.
  const std::string tokens = tokens_of(host, id);
  const std::string revoked = tokens + "-revoked-" + TRY(sys::random_name());
  if (rename(tokens.c_str(), revoked.c_str()) == 0 || errno == ENOENT || errno == ENOTDIR)
    return {};
  return sys::fail_errno("revoke the tokens of", id);
}

}  // namespace hutch::registry
