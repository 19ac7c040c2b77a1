#include "base/sys/accounts.hpp"

#include "base/sys/text.hpp"

namespace hutch::sys {
namespace {

/// Unlike `split`, this counts empty columns.
std::string_view column_of(std::string_view line, int index) {
  for (; index > 0; --index) line.remove_prefix(std::min(line.find(':'), line.size() - 1) + 1);
  return line.substr(0, line.find(':'));
}

/// The first line for a name or a number. It is empty if there is none.
std::string_view line_for(std::string_view table, std::string_view wanted) {
  const int key = to_integer<std::uint32_t>(wanted) ? 2 : 0;
  for (const std::string_view line : split(table, "\r\n")) {
    if (column_of(line, key) == wanted) return line;
  }
  return {};
}

/// A sandbox has 65,536 IDs. A higher one stands for nobody, as it does on the image's files.
std::uint32_t fit(std::uint32_t id) { return id <= UINT16_MAX ? id : UINT16_MAX - 1; }

Result<std::uint32_t> number_for(std::string_view line, std::string_view wanted,
                                 const std::string& kind) {
  const auto number = to_integer<std::uint32_t>(line.empty() ? wanted : column_of(line, 2));
  if (number && *number != UINT32_MAX) return fit(*number);
  return fail(ErrorCode::InvalidArgument, "the image has no " + kind + " " + quoted(wanted));
}

}  // namespace

Result<Account> Account::find(std::string_view wanted, std::string_view passwd,
                              std::string_view group) {
  std::string_view user = column_of(wanted, 0);
  if (user.empty() || user == "root") user = "0";
  const std::string_view line = line_for(passwd, user);
  Account account;
  account.owner.uid = TRY(number_for(line, user, "user"));
  if (account.owner.uid == 0) account = {.name = "root", .home = "/root"};
  if (!line.empty()) {
    account.name = column_of(line, 0);
    account.owner.gid = fit(to_integer<gid_t>(column_of(line, 3)).value_or(0));
    if (column_of(line, 5).starts_with('/')) account.home = column_of(line, 5);
  }
  if (std::string_view named = column_of(wanted, 1); !named.empty()) {
    if (named == "root") named = "0";
    account.owner.gid = TRY(number_for(line_for(group, named), named, "group"));
    return account;
  }
  for (const std::string_view entry : split(group, "\r\n")) {
    const auto gid = to_integer<gid_t>(column_of(entry, 2));
    if (gid && contains(split(column_of(entry, 3), ","), account.name))
      account.groups.push_back(fit(*gid));
  }
  return account;
}

}  // namespace hutch::sys
