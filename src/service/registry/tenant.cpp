#include "service/registry/tenant.hpp"

#include <fnmatch.h>

#include <ctime>

#include "session/home.hpp"

namespace hutch::registry {

bool TenantToken::has_expired() const { return expires && std::time(nullptr) >= *expires; }

Result<std::string> Tenant::stored_id(const std::string& id) const {
  TRY(is_operator() ? session::check_id(id) : session::check_name("session ID", id));
  return id + suffix();
}

std::string Tenant::shown(const std::string& stored) const {
  return owns(stored) ? stored.substr(0, stored.size() - suffix().size()) : stored;
}

bool Tenant::may_use_image(const std::string& stored) const {
  if (owns(stored) || stored == ceiling.filesystem.image) return true;
  // No pattern reaches another tenant's template, unless it spells out the whole name.
  return images.contains(stored) ||
         (tenant_in(stored).empty() && std::ranges::any_of(images, [&](const std::string& pattern) {
            return fnmatch(pattern.c_str(), stored.c_str(), 0) == 0;
          }));
}

std::string_view tenant_in(std::string_view stored) {
  const std::size_t at = stored.rfind('@');
  const std::string_view last = at == std::string_view::npos ? "" : stored.substr(at + 1);
  // An image's name may end in a digest, such as @sha256:9f2c.
  return session::is_tenant_name(last) ? last : "";
}

}  // namespace hutch::registry
