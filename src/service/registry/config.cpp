#include "service/registry/config.hpp"

#include <ctime>

#include "audit/chain.hpp"
#include "base/sys/fd.hpp"
#include "base/sys/text.hpp"
#include "policy/document.hpp"
#include "policy/environment.hpp"
#include "policy/keys.hpp"
#include "policy/units.hpp"
#include "session/home.hpp"

namespace hutch::registry {
namespace {

using policy::Value;

/// RFC 3339 also allows a space for the T, and a fraction of a second.
std::string in_whole_seconds(std::string time) {
  std::ranges::replace(time, ' ', 'T');
  if (const std::size_t point = time.find('.'); point == sizeof "2031-04-09T14:00:00" - 1)
    time.erase(point, time.find_first_not_of("0123456789", point + 1) - point);
  return time;
}

/// strptime also takes a year of two digits, and the 31st of February.
bool starts_with_real_day(const std::string& time, std::tm parts) {
  timegm(&parts);
  std::array<char, sizeof "2031-04-09"> day{};
  return strftime(day.data(), day.size(), "%Y-%m-%d", &parts) == day.size() - 1 &&
         time.starts_with(day.data());
}

/// A day alone means its first moment in UTC.
Result<std::int64_t> read_time(const Value& value) {
  const std::string text = value.type == Value::Type::Date ? value.text : TRY(value.as_text());
  const std::string time = in_whole_seconds(text);
  for (const char* format : {"%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d"}) {
    std::tm parts{};
    const char* end = strptime(time.c_str(), format, &parts);
    const std::int64_t offset = parts.tm_gmtoff;
    if (end != nullptr && *end == '\0' && starts_with_real_day(time, parts))
      return timegm(&parts) - offset;
  }
  return value.complain(sys::quoted(text) + " is not a day, or a time with its zone",
                        "Write it as 2031-04-09 or 2031-04-09T14:00:00Z.");
}

// No complaint repeats a token, because complaints go to the log.
Result<std::string> hash_of_token(const Value& value) {
  TRY(value.expect(Value::Type::Text));
  const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (value.text.size() < kShortestToken || !std::ranges::all_of(value.text, is_visible)) {
    return value.complain("a token needs 16 or more ASCII characters, and no spaces",
                          "Make one with `openssl rand -hex 32`.");
  }
  return audit::sha256({value.text});
}

Result<std::string> read_hash(const Value& value) {
  TRY(value.expect(Value::Type::Text));
  const std::string hash = sys::lower(value.text);
  if (hash.size() != audit::sha256({}).size() ||
      hash.find_first_not_of("0123456789abcdef") != std::string::npos ||
      hash == audit::sha256({})) {
    return value.complain("this is not the SHA-256 of a token",
                          "Get it with `printf %s \"$TOKEN\" | sha256sum`.");
  }
  return hash;
}

Result<TenantToken> read_token(const Value& value) {
  if (value.type == Value::Type::Text) return TenantToken{TRY(hash_of_token(value))};
  TRY(value.expect_keys({"token", "sha256", "expires"}));
  const Value* plain = value.find("token");
  const Value* hashed = value.find("sha256");
  if ((plain == nullptr) == (hashed == nullptr))
    return value.complain("give either token or sha256");
  TenantToken token{TRY(plain != nullptr ? hash_of_token(*plain) : read_hash(*hashed))};
  if (const Value* expires = value.find("expires")) token.expires = TRY(read_time(*expires));
  return token;
}

Result<Totals> read_totals(const Value& table) {
  const auto count = [&](const char* key, std::optional<std::uint64_t>& total) -> Result<> {
    const Value* value = table.find(key);
    if (value == nullptr) return {};
    total = sys::to_integer(TRY(value->as_scalar()));
    return total ? Result<>()
                 : value->complain(sys::quoted(value->text) + " is not a whole number");
  };
  const auto size = [&](const char* key, std::optional<std::uint64_t>& total) -> Result<> {
    if (const Value* value = table.find(key))
      total = TRY(value->locate(policy::parse_size(TRY(value->as_scalar()))));
    return {};
  };
  Totals totals;
  TRY(count("max_sessions", totals.sessions));
  TRY(count("max_commands", totals.commands));
  TRY(size("max_memory", totals.memory));
  TRY(size("max_disk", totals.disk));
  return totals;
}

Result<Tenant> read_tenant(const Value& table, const std::filesystem::path& folder,
                           const Policy& ceiling, PolicyFiles& policies) {
  if (!session::is_tenant_name(table.key)) {
    return table.complain("this is not a valid name for a tenant",
                          "Use 1 to 40 lower-case letters, digits, '_' or '-'.");
  }
  TRY(table.expect_keys(
      {"tokens", "policy", "images", "max_sessions", "max_commands", "max_memory", "max_disk"}));
  Tenant tenant{.name = table.key, .ceiling = ceiling};
  const Value* tokens = table.find("tokens");
  if (tokens == nullptr)
    return table.complain("it has no tokens", "Add tokens = [\"...\"], or [] to lock it out.");
  TRY(tokens->expect(Value::Type::List));
  for (const Value& token : tokens->items) tenant.tokens.push_back(TRY(read_token(token)));
  if (const Value* file = table.find("policy"))
    tenant.ceiling = TRY(file->locate(policies.load(folder / TRY(file->as_text()))));
  if (const Value* images = table.find("images")) {
    const std::vector<std::string> names = TRY(images->as_texts());
    tenant.images.insert(names.begin(), names.end());
  }
  tenant.totals = TRY(read_totals(table));
  const Limits& limits = tenant.ceiling.limits;
  if (tenant.totals.memory) policy::fit_memory(tenant.ceiling, *tenant.totals.memory);
  TRY(table.locate(tenant.ceiling.validate()));
  if (tenant.totals.disk && !limits.disk) {
    return table.complain(
        "max_disk needs a policy that has limits.disk",
        "The total is measured now and then, and limits.disk bounds each session in between.");
  }
  return tenant;
}

Result<std::vector<Tenant>> read_document(const std::filesystem::path& file, const Policy& ceiling,
                                          PolicyFiles& policies) {
  const Value document = TRY(Value::parse(TRY(sys::read_file(file, policy::kMaxDocument))));
  TRY(document.expect_keys({"tenants"}));
  const Value* all = document.find("tenants");
  // An empty file is more likely a failed write than a wish to end every tenant's work.
  if (all == nullptr)
    return document.complain("it names no tenants", "Add [tenants.NAME], or [tenants] for none.");
  TRY(all->expect(Value::Type::Table));
  std::vector<Tenant> tenants;
  for (const Value& table : all->items)
    tenants.push_back(TRY(read_tenant(table, file.parent_path(), ceiling, policies)));
  return tenants;
}

}  // namespace

Result<Policy> PolicyFiles::load(const std::filesystem::path& file,
                                 std::optional<Profile> profile) {
  const std::string text = TRY(policy::read_policy_file(file));
  const std::string name = sys::printable(file.string());
  if (!sys::trim(text).empty()) {
    always_empty_.erase(file);
  } else if (!is_reloading_) {
    always_empty_.insert(file);
  } else if (!always_empty_.contains(file)) {
    return sys::fail(ErrorCode::InvalidPolicy, name + " is empty",
                     "For the default policy, write profile = \"default\" in it.");
  }
  Result<Policy> policy = Policy::parse(text, profile);
  if (!policy) policy.error().message.insert(0, name + ": ");
  return policy;
}

Result<std::vector<Tenant>> read_tenants(const std::filesystem::path& file, const Policy& ceiling,
                                         PolicyFiles& policies) {
  return read_document(file, ceiling, policies).map_error([&](Error error) {
    error.code = ErrorCode::InvalidArgument;
    error.message.insert(0, sys::printable(file.string()) + ": ");
    return error;
  });
}

}  // namespace hutch::registry
