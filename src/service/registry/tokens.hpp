#pragma once

#include "hutch/session.hpp"
#include "service/registry/refusal.hpp"

/// Tokens that open one session and no other. The session's directory keeps only their hashes.
///
/// A token says when it expires, and ends with its tenant's suffix. The hash covers those parts
/// too. `issuer` is the hash of the tenant's token that asked for it, or empty for the operator's.
namespace hutch::registry {

struct IssuedToken {
  std::string token;
  std::string id;
};

Capped<IssuedToken> issue_token(const Session& session, const std::string& suffix,
                                const std::string& issuer, std::optional<std::int64_t> expires);
bool is_token_of(const Host& host, const std::string& id, const std::string& token,
                 const std::string& issuer);

Result<> revoke_token(const Host& host, const std::string& id, const std::string& token_id);

/// Makes all of a session's tokens invalid. It waits for nothing that the session is doing.
Result<> revoke_tokens(const Host& host, const std::string& id);

}  // namespace hutch::registry
