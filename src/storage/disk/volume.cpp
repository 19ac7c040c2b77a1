#include "storage/disk/volume.hpp"

#include <fcntl.h>
#include <sys/statfs.h>

#include "base/sys/text.hpp"
#include "storage/disk/loop.hpp"
#include "storage/disk/prepared.hpp"
#include "storage/disk/quota.hpp"

namespace hutch::disk {
namespace {

constexpr const char* kRecord = "volume.info";
constexpr std::string_view kRecordMagic = "hutch-volume-1";
constexpr const char* kMountPoint = "volume.mount";
constexpr const char* kBallast = "volume.ballast";
constexpr std::array<std::string_view, 5> kMethodNames{"none", "project_quota", "loop_image",
                                                       "prepared", "watchdog"};

Result<struct statfs> statistics_of(const sys::Dir& dir) {
  struct statfs statistics {};
  TRY(sys::check(fstatfs(dir.fd().get(), &statistics), "examine", dir.path()));
  return statistics;
}

sys::Failure does_not_fit(std::uint64_t cap) {
  return sys::fail(ErrorCode::NoSpace, "the session's files do not fit in limits.disk (" +
                                           std::to_string(cap) + " bytes, " +
                                           std::to_string(inodes_for(cap)) + " files)");
}

}  // namespace

std::string_view to_string(Method method) { return kMethodNames[static_cast<int>(method)]; }

std::uint64_t inodes_for(std::uint64_t bytes) {
  return std::max<std::uint64_t>(1024, bytes / 8192);
}

Result<Volume> Volume::create(const std::string& home, const sys::Dir& parent,
                              const std::string& name, const Limits& limits) {
  Volume volume(TRY(parent.make_and_open_dir(name)));
  if (!limits.disk) return volume;
  const bool hard = limits.disk_enforcement == DiskEnforcement::Hard;
  volume.cap_ = *limits.disk;
  volume.method_ = hard ? TRY(available_method(home)) : Method::Watchdog;
  if (volume.method_ == Method::ProjectQuota)
    volume.detail_ = std::to_string(TRY(unused_project(volume.dir_)));
  if (volume.method_ == Method::Prepared)
    volume.detail_ = TRY(claim_prepared(home, volume.dir_, volume.cap_));
  TRY(volume.write_record());
  if (volume.method_ == Method::ProjectQuota) {
    TRY(volume.dir_.make_dir(kMountPoint));
    TRY(assign_project(TRY(volume.dir_.open_dir(kMountPoint)),
                       sys::to_integer(volume.detail_).value_or(0)));
  } else if (volume.method_ == Method::LoopImage) {
    TRY(volume.dir_.make_dir(kMountPoint));
    TRY(make_image(volume.dir_, kImage, volume.cap_));
  }
  TRY(volume.attach(home, false));
  TRY(volume.impose_cap());
  return volume;
}

Result<Volume> Volume::open(const std::string& home, const sys::Dir& parent,
                            const std::string& name) {
  Volume volume(TRY(parent.open_dir(name)));
  TRY(volume.read_record());
  TRY(volume.attach(home, true));
  if (!volume.is_hard()) return volume;
  // After a reboot the quota may be off, or a prepared volume not mounted.
  const struct statfs statistics = TRY(statistics_of(volume.root()));
  constexpr std::uint64_t kRounding = 1 << 20;
  if (statistics.f_bavail * statistics.f_bsize > volume.cap_ + kRounding) {
    return sys::fail(
        ErrorCode::HostNotReady, "limits.disk is not in force on " + volume.root().path(),
        "Mount it as it was when the session was made (with prjquota, or by `mount -a`).");
  }
  return volume;
}

Result<> Volume::destroy(const std::string& home, const sys::Dir& parent, const std::string& name) {
  Result<sys::Dir> dir = parent.open_dir(name);
  if (dir) {
    Volume volume(*std::move(dir));
    (void)volume.read_record();
    if (volume.method_ == Method::Prepared)
      TRY(release_prepared(home, volume.detail_, volume.dir_));
    if (volume.method_ == Method::ProjectQuota) {
      TRY(tree::remove(volume.dir_, kMountPoint));
      (void)set_project_limits(volume.dir_, sys::to_integer(volume.detail_).value_or(0), {});
    }
  }
  return tree::remove(parent, name);
}

Result<> Volume::read_record() {
  const Result<std::string> text = dir_.read(kRecord);
  if (!text && text.error().system_error == ENOENT) return {};
  const std::string record = TRY(text);
  const std::vector<std::string_view> fields = sys::split(record, " \r\n");
  const auto* method = std::ranges::find(kMethodNames, fields.size() == 4 ? fields[1] : "");
  if (method == kMethodNames.end() || fields[0] != kRecordMagic || !sys::to_integer(fields[2])) {
    return sys::fail(ErrorCode::SessionDamaged, dir_.path_of(kRecord) + " is damaged");
  }
  method_ = static_cast<Method>(method - kMethodNames.begin());
  cap_ = sys::to_integer(fields[2]).value_or(0);
  detail_ = fields[3];
  return {};
}

Result<> Volume::write_record() const {
  const std::array<std::string, 4> fields{
      std::string(kRecordMagic), std::string(to_string(method_)), std::to_string(cap_), detail_};
  return dir_.replace_file(kRecord, sys::join(fields, " ") + "\n");
}

Result<> Volume::attach(const std::string& home, bool reserves) {
  if (method_ == Method::ProjectQuota) root_ = TRY(dir_.open_dir(kMountPoint));
  if (method_ == Method::Prepared) root_ = TRY(open_prepared(home, detail_));
  if (method_ != Method::LoopImage) return {};
  image_ = std::make_unique<MountedImage>(
      TRY(MountedImage::open(dir_, dir_.path_of(kMountPoint), reserves)));
  return {};
}

Result<sys::Fd> Volume::mount() const { return image_ ? image_->mount_again() : sys::Fd(); }

// A filesystem is larger than its cap, for its own tables. A file that commands cannot see takes
// up the rest, so the cap is exact and can be lowered.
Result<> Volume::impose_cap() const {
  if (method_ == Method::ProjectQuota) {
    return set_project_limits(dir_, sys::to_integer(detail_).value_or(0), {cap_, inodes_for(cap_)});
  }
  if (!is_hard()) return {};
  const sys::Fd ballast = TRY(root().open_file(kBallast, O_WRONLY | O_CREAT));
  const struct statfs statistics = TRY(statistics_of(root()));
  const std::uint64_t room = statistics.f_bavail * statistics.f_bsize + TRY(used()).bytes;
  const off_t size = TRY(ballast.status()).st_size;
  if (room <= cap_) {
    const off_t freed = std::min(size, static_cast<off_t>(cap_ - room));
    return sys::check(ftruncate(ballast.get(), size - freed), "cap", root().path());
  }
  return sys::check(fallocate(ballast.get(), 0, size, static_cast<off_t>(room - cap_)), "cap",
                    root().path());
}

Result<tree::Space> Volume::used() const {
  return is_hard() ? used_on(root()) : tree::measure(root());
}

Result<tree::Space> used_on(const sys::Dir& root) {
  const struct statfs statistics = TRY(statistics_of(root));
  const Result<struct stat> ballast = root.status(kBallast);
  const std::uint64_t taken = (statistics.f_blocks - statistics.f_bfree) * statistics.f_bsize;
  return tree::Space{taken - std::min<std::uint64_t>(taken, ballast ? ballast->st_blocks * 512 : 0),
                     statistics.f_files - statistics.f_ffree};
}

Result<> Volume::check_fits() const {
  return method_ == Method::None ? Result<>() : check_fits(cap_);
}

Result<> Volume::check_fits(std::uint64_t cap) const {
  const tree::Space space = TRY(tree::measure(root()));
  const Result<struct stat> ballast = root().status(kBallast);
  const std::uint64_t bytes = space.bytes - (ballast ? ballast->st_blocks * 512 : 0);
  if (bytes > cap || space.inodes > inodes_for(cap)) return does_not_fit(cap);
  return {};
}

// A filesystem of its own has only as many blocks and inodes as it was made with.
bool Volume::can_take(const Limits& limits) const {
  const bool wants_hard = limits.disk && limits.disk_enforcement == DiskEnforcement::Hard;
  if (wants_hard != is_hard()) return false;
  return !wants_hard || method_ == Method::ProjectQuota || *limits.disk <= cap_;
}

Result<> Volume::set_cap(std::optional<std::uint64_t> cap) {
  if (!cap) {
    if (is_hard()) return sys::fail(ErrorCode::InvalidArgument, "a hard cap cannot be removed");
    return std::exchange(method_, Method::None) == Method::None ? Result<>()
                                                                : dir_.remove_file(kRecord);
  }
  if (method_ == Method::None || *cap < cap_) TRY(check_fits(*cap));
  if (method_ == Method::None) method_ = Method::Watchdog;
  cap_ = *cap;
  TRY(impose_cap());
  return write_record();
}

Result<Method> available_method(const std::string& home) {
  if (has_project_quotas(TRY(sys::Dir::open(home)))) return Method::ProjectQuota;
  if (has_prepared(home)) return Method::Prepared;
  if (can_use_loop_devices()) return Method::LoopImage;
  return sys::fail(ErrorCode::HostNotReady, "a hard limits.disk cannot be enforced here",
                   "Prepare volumes once with " + command_to_prepare(home, 16, 2ULL << 30) +
                       ", run as root, or set limits.disk_enforcement = \"watchdog\".");
}

}  // namespace hutch::disk
