#include "storage/disk/prepared.hpp"

#include <sys/file.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <map>

#include "base/sys/installation.hpp"
#include "base/sys/lock.hpp"
#include "base/tree/walk.hpp"

namespace hutch::disk {
namespace {

constexpr const char* kToken = "volume.claim";

Result<sys::Dir> open_volumes(const std::string& home) {
  return sys::Dir::open(home + "/" + kPreparedDir);
}

/// The mounted ones, by the bytes that each can hold.
Result<std::multimap<std::uint64_t, std::string>> list_mounted(const sys::Dir& volumes) {
  std::multimap<std::uint64_t, std::string> found;
  const dev_t own_device = TRY(volumes.fd().status()).st_dev;
  for (const sys::Dir::Entry& entry : TRY(volumes.entries())) {
    const Result<sys::Dir> dir = volumes.open_dir(entry.name);
    struct statfs statistics {};
    if (!dir || TRY(dir->fd().status()).st_dev == own_device ||
        fstatfs(dir->fd().get(), &statistics) < 0)
      continue;
    found.emplace(statistics.f_blocks * statistics.f_bsize, entry.name);
  }
  return found;
}

Result<> empty_out(const sys::Dir& dir) {
  for (const sys::Dir::Entry& entry : TRY(dir.entries())) TRY(tree::remove(dir, entry.name));
  return {};
}

}  // namespace

bool has_prepared(const std::string& home) {
  const auto mounted = open_volumes(home).and_then(list_mounted);
  return mounted && !mounted->empty();
}

std::string command_to_prepare(const std::string& home, std::size_t count, std::uint64_t size) {
  const std::uint64_t gibibytes = std::max<std::uint64_t>(2, ((size - 1) >> 30) + 1);
  // sudo does not pass HUTCH_HOME on, and a service's user is not the one who runs sudo.
  return sys::setup_command({"--user", geteuid() == 0 ? "NAME" : std::to_string(geteuid()),
                             "--home", home, "--volumes", std::to_string(count), "--volume-size",
                             std::to_string(gibibytes) + "G"});
}

Result<std::string> claim_prepared(const std::string& home, const sys::Dir& claimant,
                                   std::uint64_t cap) {
  const sys::Dir volumes = TRY(open_volumes(home));
  const sys::FileLock lock =
      TRY(sys::FileLock::take_in_time(volumes.fd(), LOCK_EX, volumes.path()));
  const auto mounted = TRY(list_mounted(volumes));
  for (const auto& [size, name] : mounted) {
    const std::string claim = name + ".claim";
    const Result<struct stat> held = volumes.status(claim);
    if (size < cap || (held && held->st_nlink > 1)) continue;
    TRY(tree::remove(volumes, claim));
    TRY(empty_out(TRY(volumes.open_dir(name))));
    TRY(claimant.create_file(kToken, {}));
    TRY(sys::check(linkat(claimant.fd().get(), kToken, volumes.fd().get(), claim.c_str(), 0),
                   "claim", volumes.path_of(name)));
    return name;
  }
  return sys::fail(ErrorCode::NoSpace,
                   "no prepared volume of " + std::to_string(cap) + " bytes or more is free",
                   "Delete a session, or prepare more with " +
                       command_to_prepare(home, mounted.size() + 4, cap) + ".");
}

Result<sys::Dir> open_prepared(const std::string& home, const std::string& name) {
  return TRY(open_volumes(home)).open_dir(name);
}

Result<> release_prepared(const std::string& home, const std::string& name,
                          const sys::Dir& claimant) {
  const sys::Dir volumes = TRY(open_volumes(home));
  const Result<struct stat> claim = volumes.status(name + ".claim");
  const Result<struct stat> token = claimant.status(kToken);
  if (!claim || !token || claim->st_ino != token->st_ino) return {};
  TRY(empty_out(TRY(volumes.open_dir(name))));
  return volumes.remove_file(name + ".claim");
}

}  // namespace hutch::disk
