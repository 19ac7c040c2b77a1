#include "service/registry/caller.hpp"

#include "audit/chain.hpp"
#include "base/sys/text.hpp"
#include "service/registry/tokens.hpp"

namespace hutch::registry {
namespace {

bool has_good_token(const Tenant& tenant, const std::string& hash) {
  return std::ranges::any_of(tenant.tokens, [&](const TenantToken& token) {
    return token.hash == hash && !token.has_expired();
  });
}

}  // namespace

Result<std::shared_ptr<const Directory>> Directory::of(std::vector<Tenant> tenants) {
  const auto directory = std::make_shared<Directory>();
  for (Tenant& given : tenants) {
    const auto tenant = std::make_shared<const Tenant>(std::move(given));
    directory->tenants_[tenant->name] = tenant;
    for (const TenantToken& token : tenant->tokens) {
      const auto [holder, is_new] = directory->by_token_hash_.try_emplace(token.hash, tenant);
      if (is_new) continue;
      const Tenant& first = *holder->second;
      return sys::fail(ErrorCode::InvalidArgument,
                       "the tenant " + sys::quoted(tenant->name) + " has a token that " +
                           (first.is_operator() ? "the operator" : sys::quoted(first.name)) +
                           " has already",
                       "Give each its own.");
    }
  }
  return directory;
}

std::shared_ptr<const Tenant> Directory::find(std::string_view name) const {
  const auto found = tenants_.find(name);
  return found == tenants_.end() ? nullptr : found->second;
}

std::optional<Caller> Directory::identify(const Host& host, const std::string& token,
                                          const std::string& id) const {
  // Hashes are compared, so the time that the comparison takes reveals nothing about a token.
  const std::string hash = audit::sha256({token});
  if (const auto found = by_token_hash_.find(hash); found != by_token_hash_.end()) {
    const auto& tenant = found->second;
    if (!has_good_token(*tenant, hash)) return std::nullopt;
    return Caller{tenant, tenant->is_operator() ? "" : hash};
  }
  // A caller with no session token stands for the tenant itself.
  if (token.empty()) return std::nullopt;
  Caller caller{find(tenant_in(token)), "", token};
  if (!caller.tenant) return std::nullopt;
  const std::string session = id + caller.tenant->suffix();
  for (const TenantToken& issuer : caller.tenant->tokens) {
    if (!caller.tenant->is_operator()) caller.token_hash = issuer.hash;
    if (still_admits(host, caller, session)) return caller;
  }
  return std::nullopt;
}

bool Directory::still_admits(const Host& host, const Caller& caller,
                             const std::string& session) const {
  if (!caller.tenant->is_operator()) {
    const auto tenant = find(caller.tenant->name);
    if (!tenant || !has_good_token(*tenant, caller.token_hash)) return false;
  }
  return caller.session_token.empty() ||
         is_token_of(host, session, caller.session_token, caller.token_hash);
}

}  // namespace hutch::registry
