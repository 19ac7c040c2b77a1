#pragma once

#include "hutch/session.hpp"
#include "service/registry/refusal.hpp"

/// Secrets that each lead to one port of one session. Only their hashes are stored.
///
/// A preview is the file `previews/HASH` in its session's directory, so it goes when the session
/// does. The symlink `previews/HASH` in the home leads to that file, and means nothing without it.
namespace hutch::registry {

struct Preview {
  std::string session;  ///< The ID under which the session is stored.
  std::uint16_t port = 0;
  std::optional<std::int64_t> expires;  ///< In seconds since 1970.
  std::string issuer;  ///< The hash of the tenant's token that opened it. Empty for the operator.
};

struct OpenedPreview {
  std::string secret;  ///< It can be one label of a host name.
  std::string id;      ///< What to close it by. It does not reveal the secret.
};

Capped<OpenedPreview> open_preview(const Host& host, const Session& session, std::uint16_t port,
                                   std::optional<std::int64_t> expires, const std::string& issuer);

/// Gives nothing if there is no such preview, or if it has expired.
Result<std::optional<Preview>> find_preview(const Host& host, const std::string& secret);

/// Closes the preview `id` of a session, or all of its previews.
Result<> close_previews(const Host& host, const std::string& session,
                        const std::optional<std::string>& id = {});

/// Removes what is left of the previews that have expired, or whose sessions have been deleted.
void sweep_previews(const Host& host);

}  // namespace hutch::registry
