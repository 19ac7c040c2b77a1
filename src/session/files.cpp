// A session's files, with each transfer in the audit log.

#include <fcntl.h>
#include <sys/file.h>

#include <climits>

#include "base/sys/text.hpp"
#include "isolation/paths.hpp"
#include "policy/units.hpp"
#include "session/state.hpp"

namespace hutch {
namespace {

using Transfer = audit::FileTransfer::Action;
using isolation::Files;

template <class Use>
auto use_files(Session::State& state, Use use) {
  return session::despite_stops(state.connector(),
                                [&](const auto& link) { return use(link->guest()->files()); });
}

Result<> record_transfer(session::Store& store, Transfer action, std::string path,
                         std::uint64_t bytes) {
  if (action != Transfer::Read) TRY(disk::confirm_writes(store.dir(), session::kData));
  TRY(store.record(audit::FileTransfer{action, std::move(path), bytes}));
  return {};
}

/// How many more bytes a volume under the watchdog may take.
Result<std::uint64_t> room_under(const session::Store& store, std::uint64_t cap) {
  const tree::Space used = TRY(TRY(store.volume()).used());
  if (used.bytes > cap || used.inodes > disk::inodes_for(cap))
    return sys::fail_errno("write past", "limits.disk", EDQUOT);
  return cap - used.bytes;
}

/// No kernel limit binds what the host writes to one file, or to a volume under the watchdog.
Result<isolation::SizeCheck> size_check_of(session::Store& store) {
  const Limits limits = TRY(store.rules())->policy().limits;
  const bool is_watched = limits.disk && limits.disk_enforcement == DiskEnforcement::Watchdog;
  const std::uint64_t room = is_watched ? TRY(room_under(store, *limits.disk)) : UINT64_MAX;
  isolation::SizeCheck check{[room, largest = limits.file_size](std::uint64_t total) -> Result<> {
    if (total > room) return sys::fail_errno("write past", "limits.disk", EDQUOT);
    if (total > largest)
      return sys::fail_errno("write past limits.file_size, which is", policy::format_size(largest),
                             EFBIG);
    return {};
  }};
  if (!is_watched) return check;
  // Other writes may have taken the room meanwhile.
  check.when_whole = [&store, cap = *limits.disk](std::uint64_t total) -> Result<sys::Fd> {
    sys::Fd lock = TRY(store.lock_room());
    if (total > TRY(room_under(store, cap)))
      return sys::fail_errno("write past", "limits.disk", EDQUOT);
    return lock;
  };
  return check;
}

/// Does a write to a running sandbox. A write can outlast its sandbox, and a restore or a new
/// `limits.disk` may then have replaced the volume that it went to.
template <class Write>
auto write_files(Session::State& state, Write write) {
  const session::Store& store = state.store();
  return session::despite_stops(
      state.connector(), [&](const auto& link) -> decltype(write(link->guest()->files())) {
        const Result<sys::Fd> volume = store.dir().open_file(session::kData, O_PATH);
        if (!link->guest()->is_alive()) return isolation::stopped();
        auto written = write(link->guest()->files());
        if (link->guest()->is_alive() || (!written && isolation::is_stop(written.error())))
          return written;
        const sys::Fd lock = TRY(store.lock(LOCK_SH));
        const Result<struct stat> before = volume ? volume->status() : sys::Failure(volume.error());
        if (TRY(before).st_ino != TRY(store.dir().status(session::kData)).st_ino)
          return isolation::stopped_during_write();
        return written;
      });
}

Result<> check_upload_name(const std::string& name) {
  if (name.empty() || name == "." || name == ".." || name.size() > NAME_MAX ||
      name.find_first_of({"/\0", 2}) != std::string::npos) {
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(name) + " is not a file name");
  }
  return {};
}

}  // namespace

Result<> Session::upload(const std::string& name, const Source& source, bool executable) {
  TRY(check_upload_name(name));
  session::Store& store = state_->store();
  const sys::Fd lock = TRY(store.lock(LOCK_SH));
  const disk::Volume volume = TRY(store.volume());
  if (!volume.root().status("uploads") && TRY(state_->link_if_running())) {
    return sys::fail(
        ErrorCode::SessionBusy,
        "with a workspace of your own, the first upload comes before any command",
        "Stop the session first, or put the file in the workspace's uploads directory.");
  }
  const Result<std::uint64_t> bytes =
      isolation::write_whole(TRY(store.uploads(volume)), name, source, TRY(size_check_of(store)),
                             store.user(), executable ? 0755 : 0644);
  // A delete does not wait for a slow upload.
  TRY(store.check_exists());
  return record_transfer(store, Transfer::Upload, isolation::kUploads + ("/" + name), TRY(bytes));
}

Result<> Session::remove_upload(const std::string& name) {
  TRY(check_upload_name(name));
  session::Store& store = state_->store();
  const sys::Fd lock = TRY(store.lock(LOCK_SH));
  const disk::Volume volume = TRY(store.volume());
  const Result<sys::Dir> uploads = volume.root().open_dir("uploads");
  if (!uploads || !uploads->status(name)) {
    return sys::fail_errno("remove the upload", name, ENOENT);
  }
  TRY(tree::remove(*uploads, name));
  return record_transfer(store, Transfer::Remove, isolation::kUploads + ("/" + name), 0);
}

Result<> Session::read_file(const std::string& path, const Sink& sink) {
  const std::string inside = TRY(isolation::inside_path(path));
  return record_transfer(
      state_->store(), Transfer::Read, inside,
      TRY(use_files(*state_, [&](const Files& files) { return files.read(inside, sink); })));
}

Result<> Session::write_file(const std::string& path, const Source& source) {
  const std::string inside = TRY(isolation::inside_path(path));
  const isolation::SizeCheck fits = TRY(size_check_of(state_->store()));
  const std::uint64_t bytes = TRY(
      write_files(*state_, [&](const Files& files) { return files.write(inside, source, fits); }));
  return record_transfer(state_->store(), Transfer::Write, inside, bytes);
}

Result<std::vector<FileInfo>> Session::list_files(const std::string& path) {
  const std::string inside = TRY(isolation::inside_path(path));
  return use_files(*state_, [&](const Files& files) { return files.list(inside); });
}

Result<FileInfo> Session::stat_file(const std::string& path) {
  const std::string inside = TRY(isolation::inside_path(path));
  return use_files(*state_, [&](const Files& files) { return files.stat(inside); });
}

Result<> Session::remove_file(const std::string& path) {
  const std::string inside = TRY(isolation::inside_path(path));
  TRY(use_files(*state_, [&](const Files& files) { return files.remove(inside); }));
  return record_transfer(state_->store(), Transfer::Remove, inside, 0);
}

}  // namespace hutch
