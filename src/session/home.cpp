#include "session/home.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdio>

#include "base/sys/claim.hpp"
#include "base/sys/text.hpp"
#include "base/sys/transient.hpp"
#include "isolation/host.hpp"
#include "session/placeholders.hpp"
#include "storage/disk/volume.hpp"
#include "storage/images/store.hpp"

namespace hutch::session {
namespace {

constexpr const char* kScratchPrefix = "scratch";

/// A symlink of this name in a scratch directory leads to one of its placeholders.
std::string lent_name(std::size_t index) { return "lent-" + std::to_string(index); }

Result<> remove_files(const std::string& home, const sys::Dir& run, const std::string& name) {
  if (const Result<sys::Dir> dir = run.open_dir(name)) {
    for (std::size_t index = 0; const auto lent = dir->read_link(lent_name(index)); ++index)
      remove_placeholder(*lent);
    TRY(disk::Volume::destroy(home, *dir, kData));
  }
  // A call that was under way in a deleted session may add a file while it is being removed.
  constexpr int kAttempts = 10;
  for (int attempt = 1;; ++attempt) {
    Result<> removed = tree::remove(run, name);
    if (removed || attempt == kAttempts ||
        !sys::contains(std::array{ENOTEMPTY, ENOENT}, removed.error().system_error))
      return removed;
  }
}

/// A session on an image may have files of other users.
Result<> remove_scratch(const Home& home, const sys::Dir& run, const std::string& name) {
  const auto remove = [&] { return remove_files(home.path(), run, name); };
  Result<> removed = remove();
  if (removed || geteuid() == 0 ||
      !sys::contains(std::array{EACCES, EPERM}, removed.error().system_error))
    return removed;
  return images::Store(home.host()).with_rights(remove) ? Result<>() : removed;
}

}  // namespace

Result<Home> Home::open(const Host& host) {
  Result<sys::Fd> fd = sys::Fd::open(host.home, O_RDONLY | O_DIRECTORY);
  if (!fd && fd.error().system_error == ENOENT) {
    std::error_code ignored;
    std::filesystem::create_directories(host.home.parent_path(), ignored);
    if (mkdir(host.home.c_str(), 0700) < 0 && errno != EEXIST) {
      fd = sys::fail_errno("create", host.home.string());
    } else {
      fd = sys::Fd::open(host.home, O_RDONLY | O_DIRECTORY);
    }
  }
  if (!fd && sys::is_transient(fd.error())) return sys::Failure(fd.error());
  if (!fd) {
    return sys::fail(ErrorCode::HostNotReady, fd.error().message,
                     "Set HUTCH_HOME to a directory of your own.");
  }
  if (TRY(fd->status()).st_uid != geteuid() && geteuid() != 0 &&
      faccessat(fd->get(), ".", W_OK, 0) < 0) {
    return sys::fail(ErrorCode::HostNotReady, host.home.string() + " belongs to another user",
                     "Set HUTCH_HOME to a directory of your own.");
  }
  return Home(TRY(sys::read_link(fd->proc_path())), host.helpers);
}

Result<struct stat> Home::session_status(const std::string& id) const {
  const std::string path = path_ + "/sessions/" + id;
  struct stat status {};
  TRY(sys::check(lstat(path.c_str(), &status), "examine", path));
  return status;
}

Result<sys::Dir> Home::open_part(const std::string& name) const {
  const sys::Dir home = TRY(sys::Dir::open(path_));
  Result<sys::Dir> part = home.open_dir(name);
  // This can be the first use of openat2, before any sandbox starts.
  if (!part && part.error().system_error == ENOSYS) TRY(isolation::check_kernel());
  if (!part && part.error().system_error == ENOENT) {
    TRY(home.make_dir_if_missing(name));
    part = home.open_dir(name);
  }
  if (part && TRY(part->fd().status()).st_uid != geteuid()) {
    return sys::fail(ErrorCode::HostNotReady, part->path() + " belongs to another user",
                     "Each user needs a HUTCH_HOME of their own.");
  }
  return part;
}

void Home::sweep(const sys::Dir& run) const {
  for (const std::string& name : sys::abandoned(run, kScratchPrefix))
    (void)remove_scratch(*this, run, name);
}

Result<Scratch> Scratch::make(const Home& home) {
  const sys::Dir run = TRY(home.run());
  if (sys::is_sweep_due(run)) home.sweep(run);
  Scratch scratch(home, TRY(sys::claimed_name(kScratchPrefix)));
  TRY(run.make_dir(scratch.name_));
  scratch.dir_ = sys::Dir(TRY(sys::hold_claim(run, scratch.name_)), run.path_of(scratch.name_));
  return scratch;
}

Result<Scratch> Scratch::seize(const Home& home, const sys::Dir& parent, const std::string& name) {
  const sys::Dir run = TRY(home.run());
  Scratch scratch(home, TRY(sys::claimed_name(kScratchPrefix)));
  TRY(sys::check(renameat(parent.fd().get(), name.c_str(), run.fd().get(), scratch.name_.c_str()),
                 "remove", parent.path_of(name)));
  return scratch;
}

Scratch::~Scratch() {
  if (!origin_.is_inherited()) (void)remove();
}

Result<> Scratch::remove() {
  const std::string name = std::exchange(name_, {});
  if (name.empty()) return {};
  for (const sys::Fd& held : lent_) flock(held.get(), LOCK_UN);
  return remove_scratch(home_, TRY(home_.run()), name);
}

Result<> Scratch::keep_as(const sys::Dir& parent, const std::string& name) {
  const sys::Dir run = TRY(home_.run());
  if (renameat2(run.fd().get(), name_.c_str(), parent.fd().get(), name.c_str(), RENAME_NOREPLACE) <
      0) {
    if (errno != EEXIST) return sys::fail_errno("create", parent.path_of(name));
    return sys::fail(ErrorCode::SessionExists,
                     "the session " + sys::quoted(name) + " exists already");
  }
  name_.clear();
  flock(dir_.fd().get(), LOCK_UN);
  return sys::check(fsync(parent.fd().get()), "write", parent.path());
}

Result<> Scratch::lend(const std::string& path, std::string_view content) {
  const std::string name = lent_name(lent_.size());
  TRY(sys::check(symlinkat(path.c_str(), dir_.fd().get(), name.c_str()), "create",
                 dir_.path_of(name)));
  sys::Fd& held = lent_.emplace_back();
  held = TRY(hold_placeholder(path, content));
  return {};
}

Result<> check_name(std::string_view kind, const std::string& name) {
  constexpr std::size_t kLongest = 128;
  if (!name.empty() && name.size() <= kLongest && name[0] != '.' && name[0] != '-' &&
      sys::lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") ==
          std::string::npos) {
    return {};
  }
  return sys::fail(ErrorCode::InvalidArgument,
                   sys::quoted(name) + " is not a valid " + std::string(kind),
                   "Use 1 to 128 letters, digits, '.', '_' or '-', not starting with '.' or '-'.");
}

bool is_tenant_name(std::string_view name) {
  constexpr std::size_t kLongest = 40;
  return !name.empty() && name.size() <= kLongest &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == std::string_view::npos;
}

Result<> check_id(const std::string& id) {
  const std::size_t at = id.find('@');
  const bool is_tenants = at != std::string::npos && is_tenant_name(id.substr(at + 1));
  return check_name("session ID", is_tenants ? id.substr(0, at) : id);
}

}  // namespace hutch::session
