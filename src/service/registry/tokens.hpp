#pragma once

#include "hutch/session.hpp"
#include "service/registry/refusal.hpp"

/// Tokens that open one session and no other. The session's directory keeps only their hashes.
namespace hutch::registry {

Capped<std::string> issue_token(const Session& session);
bool is_token_of(const Host& host, const std::string& id, const std::string& token);

/// Makes all of a session's tokens invalid. It waits for nothing that the session is doing.
Result<> revoke_tokens(const Host& host, const std::string& id);

}  // namespace hutch::registry
