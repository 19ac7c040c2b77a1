#include "service/registry/tokens.hpp"

#include <ctime>

#include "audit/chain.hpp"
#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "session/home.hpp"

namespace hutch::registry {
namespace {

constexpr const char* kTokens = "tokens";
constexpr std::size_t kMaxTokens = 10'000;
constexpr std::size_t kTokenIdSize = 16;

std::filesystem::path tokens_of(const Host& host, const std::string& id) {
  return host.home / "sessions" / id / kTokens;
}

std::string file_of(const std::string& token, const std::string& issuer) {
  return audit::sha256({token + (issuer.empty() ? "" : "\n" + issuer)});
}

bool is_past(std::string_view seconds) {
  return sys::to_integer<std::int64_t>(seconds).value_or(INT64_MAX) <= std::time(nullptr);
}

/// A token is "hutch-session-RANDOM[.EXPIRES][@TENANT]".
bool has_expired(std::string_view token) {
  const std::string_view own = token.substr(0, token.find('@'));
  const std::size_t dot = own.find('.');
  return dot != std::string_view::npos && is_past(own.substr(dot + 1));
}

/// Removes the files of expired tokens if it has to.
Result<bool> has_room_for_token(const sys::Dir& tokens) {
  const std::vector<sys::Dir::Entry> files = TRY(tokens.entries());
  if (files.size() < kMaxTokens) return true;
  const auto removed = std::ranges::count_if(files, [&](const sys::Dir::Entry& file) {
    const std::string text = tokens.read(file.name).value_or("");
    return is_past(sys::field(text, "expires").value_or("")) && tokens.remove_file(file.name);
  });
  return removed > 0;
}

}  // namespace

Capped<IssuedToken> issue_token(const Session& session, const std::string& suffix,
                                const std::string& issuer, std::optional<std::int64_t> expires) {
  Result<sys::Dir> opened = sys::Dir::open(session.directory());
  // If the session has been deleted, that path is gone or is another session's.
  TRY(session.info());
  const sys::Dir dir = TRY(std::move(opened));
  TRY(dir.make_dir_if_missing(kTokens));
  const sys::Dir tokens = TRY(dir.open_dir(kTokens));
  if (!TRY(has_room_for_token(tokens))) {
    return tl::make_unexpected(Refusal(
        {ErrorCode::TooLarge, "the session has 10,000 tokens", "Revoke some, or let them expire."},
        Refusal::Cap::Session));
  }
  std::string token = "hutch-session-";
  for (int part = 0; part < 4; ++part) token += TRY(sys::random_name());
  token += (expires ? "." + std::to_string(*expires) : "") + suffix;
  const std::string file = file_of(token, issuer);
  TRY(tokens.replace_file(
      file, "hutch-token-1\n" + (expires ? "expires " + std::to_string(*expires) + "\n" : "")));
  return IssuedToken{token, file.substr(0, kTokenIdSize)};
}

// It needs no descriptor, so a shortage of those cannot make a good token look bad.
bool is_token_of(const Host& host, const std::string& id, const std::string& token,
                 const std::string& issuer) {
  return session::check_id(id) && !has_expired(token) &&
         access((tokens_of(host, id) / file_of(token, issuer)).c_str(), F_OK) == 0;
}

Result<> revoke_token(const Host& host, const std::string& id, const std::string& token_id) {
  TRY(session::check_id(id));
  const Result<sys::Dir> tokens = sys::Dir::open(tokens_of(host, id));
  if (!tokens && tokens.error().system_error != ENOENT) return sys::Failure(tokens.error());
  if (tokens && token_id.size() == kTokenIdSize) {
    for (const sys::Dir::Entry& file : TRY(tokens->entries())) {
      if (!file.name.starts_with(token_id)) continue;
      TRY(tokens->remove_file(file.name));
      return sys::check(fsync(tokens->fd().get()), "revoke a token of", id);
    }
  }
  return sys::fail(ErrorCode::NotFound, "the session has no token with that ID",
                   "Give the `id` that came with the token, not the token itself.");
}

Result<> revoke_tokens(const Host& host, const std::string& id) {
  TRY(session::check_id(id));
  // A rename revokes them all together, and needs no descriptor.
  const std::string tokens = tokens_of(host, id);
  const std::string revoked = tokens + "-revoked-" + TRY(sys::random_name());
  if (rename(tokens.c_str(), revoked.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR)
    return sys::fail_errno("revoke the tokens of", id);
  std::error_code ignored;
  std::filesystem::remove_all(revoked, ignored);
  return {};
}

}  // namespace hutch::registry
