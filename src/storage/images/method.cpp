#include "storage/images/method.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <unistd.h>

#include "base/sys/ids.hpp"
#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "base/wire/plan.hpp"

namespace hutch::images {
namespace {

constexpr std::string_view kMethodFormat = "hutch-images-1";
constexpr std::size_t kLargestAccounts = 64 << 20;

std::vector<std::vector<std::string_view>> rows_of(std::string_view text) {
  std::vector<std::vector<std::string_view>> rows;
  for (const std::string_view line : sys::split(text, "\n")) rows.push_back(sys::split(line, ":"));
  std::erase_if(rows, [](const auto& row) { return row.size() < 3; });
  return rows;
}

/// A static program cannot ask a directory service. If this is wrong, newuidmap refuses the range.
std::string own_name() {
  const std::string accounts = sys::read_file("/etc/passwd", kLargestAccounts).value_or("");
  for (const auto& row : rows_of(accounts)) {
    if (sys::to_integer(row[2]) == geteuid()) return std::string(row[0]);
  }
  return sys::own_variable("USER");
}

/// The start of the caller's first range in /etc/subuid or /etc/subgid that is large enough.
std::optional<std::uint32_t> subordinate_range(const char* path) {
  const std::string name = own_name();
  const std::string ranges = sys::read_file(path, kLargestAccounts).value_or("");
  for (const auto& row : rows_of(ranges)) {
    if ((row[0] == name || sys::to_integer(row[0]) == geteuid()) &&
        sys::to_integer(row[2]) >= sys::IdMap::kRange - 1)
      return sys::to_integer<std::uint32_t>(row[1]);
  }
  return std::nullopt;
}

Result<bool> may_mount() {
  const std::string status = TRY(sys::read_file("/proc/self/status"));
  const auto held = sys::to_integer(sys::field(status, "CapEff:").value_or(""), 16).value_or(0);
  return (held >> CAP_SYS_ADMIN & 1) != 0 &&
         TRY(sys::UserNamespace::current()).uids.size() == std::uint64_t{UINT32_MAX} - 1;
}

Result<sys::IdMap> ids_for_root() {
  const sys::UserNamespace space = TRY(sys::UserNamespace::current());
  constexpr auto kIds = sys::kImageIds;
  const std::uint64_t chance = TRY(sys::random_number());
  if (space.uids.within(kIds).size() == kIds.end - kIds.first &&
      space.gids.within(kIds).size() == kIds.end - kIds.first) {
    const std::uint32_t first =
        kIds.first + chance % ((kIds.end - kIds.first) / sys::IdMap::kRange) * sys::IdMap::kRange;
    return sys::IdMap{{first, first}, {first + 1, first + 1}, true};
  }
  const sys::SpareIds spare = TRY(sys::SpareIds::of(space));
  if (spare.uids.size() > 0 && spare.gids.size() > 0) {
    return sys::IdMap{
        {spare.uids.at(chance % spare.uids.size()), spare.gids.at(chance % spare.gids.size())}};
  }
  if (space.uids.contains(0)) return sys::IdMap{{0, getegid()}};
  return sys::fail(ErrorCode::HostNotReady,
                   "this user namespace maps no spare ID, so an image's root would be the host's",
                   "Run hutch outside this user namespace, or make it as an ordinary user.");
}

}  // namespace

Result<Method> Method::choose(const Host& host) {
  if (geteuid() == 0) {
    const sys::IdMap ids = TRY(ids_for_root());
    return Method{0, ids, TRY(may_mount())};
  }
  const sys::Owner self{geteuid(), getegid()};
  const auto uid = subordinate_range("/etc/subuid");
  const auto gid = subordinate_range("/etc/subgid");
  const Method ranged{self.uid, {self, {uid.value_or(0), gid.value_or(0)}, true}};
  if (uid && gid && ranged.make_namespace(host)) return ranged;
  return Method{self.uid, {self}};
}

Result<Method> Method::parse(std::string_view text) {
  const std::vector<std::string_view> words = sys::split(text, " \n");
  std::vector<std::uint32_t> numbers;
  for (const std::string_view word : words) {
    if (const auto number = sys::to_integer<std::uint32_t>(word)) numbers.push_back(*number);
  }
  if (words.size() != 8 || numbers.size() != 5 || words[0] != kMethodFormat) {
    return sys::fail(ErrorCode::HostNotReady,
                     "the store of images is damaged, or is from a later release of hutch");
  }
  return Method{numbers[0],
                {{numbers[1], numbers[2]}, {numbers[3], numbers[4]}, words[1] == "range"},
                words[2] == "trusted"};
}

std::string Method::to_text() const {
  std::string text = std::string(kMethodFormat) + (ids.has_range ? " range" : " single") +
                     (mounts_as_root ? " trusted" : " user");
  for (const unsigned number : {caller, ids.root.uid, ids.root.gid, ids.rest.uid, ids.rest.gid})
    text += " " + std::to_string(number);
  return text + "\n";
}

tree::Layering Method::layering() const {
  return {mounts_as_root, caller == 0 ? ids.root : sys::Owner(),
          ids.has_range ? sys::IdMap::kRange : 1};
}

// hutch-init makes it, since AppArmor may allow that to no other program. It does so at once, and
// then waits for a plan that never comes.
Result<sys::Fd> Method::make_namespace(const Host& host) const {
  auto [ours, theirs] = TRY(sys::Socket::pair());
  const sys::Child init =
      TRY(sys::Child::spawn({{host.helpers / "hutch-init"}, {}, {-1, -1, -1, theirs.get()}}));
  theirs = {};
  const Result<> mapped =
      wire::receive_reply<wire::Unshared>(ours, "hutch-init").and_then([&](auto) {
        return sys::write_id_map(init.pid(), ids);
      });
  if (!mapped) {
    return sys::fail(ErrorCode::HostNotReady,
                     "the users of this home's images cannot be mapped: " + mapped.error().message,
                     "Run `hutch doctor`.");
  }
  return sys::Fd::open("/proc/" + std::to_string(init.pid()) + "/ns/user", O_RDONLY);
}

}  // namespace hutch::images
