#pragma once

#include "hutch/session.hpp"
#include "service/registry/tenant.hpp"

/// Keeping sessions within their tenant's ceiling.
namespace hutch::registry {

/// The stored name of the image that a tenant calls `name`. Its own templates come first.
Result<std::string> find_image(const Host& host, const Tenant& tenant, const std::string& name);

/// The ceiling with a client's TOML on top, if that only narrows it. The TOML may name any image
/// that the tenant may use. If the ceiling names one, it has to be a template built on that.
Result<Policy> narrowed(const Host& host, const Tenant& tenant, std::string_view toml);

/// Fails unless the session has what the TOML asks for, as far as the ceiling still allows that.
Result<> check_has_policy(const Host& host, const Tenant& tenant, const Session& session,
                          std::string_view toml);

/// How far a session may be served.
struct Standing {
  std::optional<Error> problem;  ///< If set, files can only be read and removed.
  bool may_start = true;         ///< If false, even that works only without a sandbox.
};

/// Takes from the session's policy whatever the ceiling does not allow.
Standing hold_to_ceiling(Session& session, const Policy& ceiling);

}  // namespace hutch::registry
