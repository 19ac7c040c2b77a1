// The cache has a directory KEY-RANDOM for each root, and a symlink KEY to the newest of each kind.
// A root is never changed, because running sandboxes have it mounted. It is complete once it has a
// manifest, and whoever uses it holds a shared lock on it.

#include "isolation/rootfs/prepared.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/sys/child.hpp"
#include "base/sys/lock.hpp"
#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"
#include "isolation/rootfs/data.hpp"
#include "isolation/rootfs/lists.hpp"
#include "isolation/rootfs/settings.hpp"

namespace hutch::rootfs {
namespace {

/// Raise it when the manifest or the rules for what is copied change. The lists are in the key.
constexpr const char* kFormat = "1";
constexpr const char* kManifest = "manifest";
constexpr std::size_t kLargestManifest = 64 << 20;

/// How many roots are kept that no sandbox is using.
constexpr std::size_t kSpareRoots = 16;

/// A root takes about 20 MiB for each thousand packages.
constexpr std::uint64_t kRoomNeeded = 128 << 20;

std::vector<MountPoint> mount_points_of(const Filesystem& filesystem) {
  std::vector<MountPoint> points;
  for (const Mount& mount : filesystem.mounts) {
    std::error_code ignored;
    if (std::string target = sys::normalise(mount.target); target.starts_with("/etc/"))
      points.push_back({std::move(target), std::filesystem::is_directory(mount.source, ignored)});
  }
  return points;
}

std::string key_of(const std::string& system, const std::vector<MountPoint>& mount_points) {
  std::string all =
      sys::join(std::array{std::string_view(system), kAlwaysCopied, kOnlyAsShipped, kNeverCopied,
                           kBundles, kAlwaysShared, kTemporary, kCovered},
                "\n");
  for (const auto& [path, is_directory] : mount_points)
    all.append(1, '\0').append(path).append(is_directory ? "/" : "");
  return kFormat + ("." + std::to_string(std::hash<std::string>()(all)));
}

Result<> fill(const sys::Dir& dir, const sys::Dir& system,
              const std::vector<MountPoint>& mount_points, Manifest& manifest) {
  Writer writer(dir);
  manifest.copied = {"/etc"};
  const Packages packages = TRY(Packages::read(system, writer, manifest));
  std::vector<std::string> targets =
      TRY(copy_settings(system, packages, mount_points, writer, manifest));
  TRY(find_shared_directories(system, packages, std::move(targets), manifest));
  TRY(find_covered_files(system, packages, manifest));
  return dir.create_file(kManifest, wire::encode(manifest));
}

bool has_room(const sys::Dir& cache) {
  struct statvfs disk {};
  return fstatvfs(cache.fd().get(), &disk) < 0 || disk.f_blocks == 0 ||
         disk.f_bavail * disk.f_frsize >= kRoomNeeded;
}

/// Only this user can write to a runtime directory, and it is emptied at the next boot.
std::optional<sys::Dir> open_runtime_cache() {
  constexpr const char* kName = "hutch-roots";
  const std::string path = geteuid() == 0 ? "/run" : sys::own_variable("XDG_RUNTIME_DIR");
  const Result<sys::Dir> runtime =
      sys::real_path(path).and_then([](const std::string& real) { return sys::Dir::open(real); });
  if (!runtime || !runtime->make_dir_if_missing(kName)) return std::nullopt;
  Result<sys::Dir> cache = runtime->open_dir(kName);
  if (!cache || cache->fd().status().value_or((struct stat){.st_uid = ~0U}).st_uid != geteuid())
    return std::nullopt;
  return *std::move(cache);
}

/// Removes the roots that nobody uses, but for the newest few that are still current.
Result<> sweep(const sys::Dir& cache) {
  std::multimap<std::int64_t, std::string, std::greater<>> newest_first;
  for (const sys::Dir::Entry& entry : TRY(cache.entries())) {
    if (entry.name.find('-') != std::string::npos)
      newest_first.emplace(Stamp::of(cache, "/" + entry.name).changed, entry.name);
  }
  std::size_t spare = 0;
  for (const auto& [changed, name] : newest_first) {
    const Result<sys::Dir> dir = cache.open_dir(name);
    if (!dir || flock(dir->fd().get(), LOCK_EX | LOCK_NB) < 0) continue;
    const std::string key = name.substr(0, name.find('-'));
    const bool current = cache.read_link(key) == name;
    if (!current || ++spare > kSpareRoots) {
      if (current) (void)cache.remove_file(key);
      (void)dir->remove_file(kManifest);
      (void)tree::remove(cache, name);
    }
    flock(dir->fd().get(), LOCK_UN);
  }
  return {};
}

}  // namespace

std::optional<Prepared> Prepared::find(const sys::Dir& cache, const std::string& key,
                                       const sys::Dir& system, const std::string& boot,
                                       Check check) {
  Result<sys::Dir> dir =
      cache.read_link(key).and_then([&](const std::string& name) { return cache.open_dir(name); });
  if (!dir || flock(dir->fd().get(), LOCK_SH | LOCK_NB) < 0) return std::nullopt;
  Result<Manifest> manifest =
      dir->read(kManifest, kLargestManifest).and_then([](const std::string& bytes) {
        return wire::decode<Manifest>(bytes);
      });
  if (!manifest || manifest->boot != boot) return std::nullopt;
  Prepared root;
  root.system_ = system.path();
  root.dir_ = *std::move(dir);
  root.manifest_ = *std::move(manifest);
  if (check == Check::Now && root.is_stale()) return std::nullopt;
  return root;
}

bool are_current(const std::string& system, const std::vector<Stamp>& sources) {
  const Result<sys::Dir> root = sys::Dir::open(system);
  return root && std::ranges::all_of(sources, [&](const Stamp& stamp) {
           return Stamp::of(*root, stamp.path) == stamp;
         });
}

bool Prepared::is_stale() const {
  if (!stale_) stale_ = !are_current(system_, manifest_.sources);
  return *stale_;
}

Result<Prepared> Prepared::open(const sys::Dir& usual_cache, const Filesystem& filesystem,
                                Check check) {
  const sys::Dir system = TRY(sys::Dir::open(TRY(sys::real_path(filesystem.root))));
  const std::vector<MountPoint> mount_points = mount_points_of(filesystem);
  const std::string key = key_of(system.path(), mount_points);
  const std::string boot = TRY(sys::read_file("/proc/sys/kernel/random/boot_id"));
  if (std::optional<Prepared> root = find(usual_cache, key, system, boot, check))
    return *std::move(root);
  const std::optional<sys::Dir> spare = has_room(usual_cache) ? std::nullopt : open_runtime_cache();
  const sys::Dir& cache = spare ? *spare : usual_cache;

  // Of the starts that come together, one does the work and the others wait for it.
  const sys::FileLock lock = TRY(sys::FileLock::take_in_time(cache.fd(), LOCK_EX, cache.path()));
  if (std::optional<Prepared> root = find(cache, key, system, boot, Check::Now))
    return *std::move(root);
  (void)cache.remove_file(key);
  TRY(sweep(cache));
  const std::string name = key + "-" + TRY(sys::random_name());
  Prepared root;
  root.system_ = system.path();
  root.dir_ = TRY(cache.make_and_open_dir(name));
  root.manifest_.boot = boot;
  root.stale_ = false;
  TRY(sys::check(flock(root.dir_.fd().get(), LOCK_SH), "lock", root.dir_.path()));
  if (const Result<> filled = fill(root.dir_, system, mount_points, root.manifest_); !filled) {
    (void)tree::remove(cache, name);
    return sys::Failure(filled.error());
  }
  TRY(sys::check(symlinkat(name.c_str(), cache.fd().get(), key.c_str()), "create",
                 cache.path_of(key)));
  return root;
}

}  // namespace hutch::rootfs
