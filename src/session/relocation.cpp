#include "session/relocation.hpp"

#include <fcntl.h>

#include <cstdio>

#include "audit/snapshot.hpp"
#include "base/sys/text.hpp"
#include "base/sys/transfer.hpp"
#include "session/exports.hpp"
#include "session/history.hpp"
#include "session/labels.hpp"
#include "session/ownership.hpp"
#include "session/session_record.hpp"

namespace hutch::session {
namespace {

/// It is written last, so a directory that has it is whole.
constexpr const char* kHistoryRecord = "history";

Result<> write_durably(const sys::Dir& dir, const std::string& name, mode_t mode,
                       const std::function<Result<>(int fd)>& write) {
  const sys::Fd file = TRY(dir.open_file(name, O_WRONLY | O_CREAT | O_EXCL, mode));
  TRY(write(file.get()));
  return sys::check(fsync(file.get()), "write", dir.path_of(name));
}

Result<> copy_log_and_labels(const sys::Dir& from, const sys::Dir& to, mode_t mode) {
  for (const sys::Dir::Entry& entry : TRY(from.entries())) {
    if (!entry.name.starts_with("audit.") && entry.name != kLabelsFile) continue;
    const sys::Fd source = TRY(from.open_file(entry.name, O_RDONLY));
    TRY(write_durably(to, entry.name, mode, [&](int fd) -> Result<> {
      TRY(sys::pour(source_of(source.get()), sink_of(fd)));
      return {};
    }));
  }
  return {};
}

// The nodes that share a directory may run as different users, so its modes are left to the umask.
Result<> save_snapshots(const Store& store, const sys::Dir& history) {
  const sys::Dir saved = TRY(history.make_and_open_dir(kSnapshots, 0777));
  const Result<sys::Dir> all = store.dir().open_dir(kSnapshots);
  if (!all) return all.error().system_error == ENOENT ? Result<>() : sys::Failure(all.error());
  for (const sys::Dir::Entry& entry : TRY(all->entries())) {
    const sys::Dir snapshot = TRY(all->open_dir(entry.name));
    TRY(write_durably(saved, entry.name, 0666,
                      [&](int fd) { return pack_parts(store, snapshot, fd, {}); }));
  }
  return {};
}

Result<> load_snapshots(const sys::Dir& history, Store& draft) {
  const sys::Dir saved = TRY(history.open_dir(kSnapshots));
  const Policy policy = TRY(draft.stated_policy());
  const sys::Dir all = TRY(draft.dir().make_and_open_dir(kSnapshots));
  for (const sys::Dir::Entry& entry : TRY(saved.entries())) {
    TRY(check_name("snapshot name", entry.name));
    const sys::Fd file = TRY(saved.open_file(entry.name, O_RDONLY));
    const std::unique_ptr<archive::Incoming> incoming = TRY(archive::Incoming::open(file.get()));
    const sys::Dir snapshot = TRY(all.make_and_open_dir(entry.name));
    TRY(unpack_parts(draft.host(), policy, *incoming, snapshot, draft.user()));
  }
  return {};
}

}  // namespace

Result<> save_history(const Host& host, const std::string& id, const std::string& directory) {
  const std::shared_ptr<Store> store = TRY(Store::open(host, id));
  const sys::Dir history = TRY(sys::Dir::open(directory));
  return with_files_locked(*store, LOCK_EX, [&]() -> Result<> {
    TRY(save_snapshots(*store, history));
    const sys::Fd log = TRY(store->dir().open_file(audit::kLogFile, O_RDONLY));
    const sys::FileLock lock = TRY(audit::lock_log(log, LOCK_SH, audit::kLogFile));
    TRY(copy_log_and_labels(store->dir(), history, 0666));
    const std::string record = "format 1\ncreated " + std::to_string(store->created()) + "\n";
    return write_durably(history, kHistoryRecord, 0666,
                         [&](int fd) { return sys::write_all(fd, record, directory); });
  });
}

Result<Session> import_with_history(const Host& host, const std::string& id, int archive,
                                    const Policy& policy, const std::string& directory) {
  const sys::Dir history = TRY(sys::Dir::open(directory));
  const std::string text = TRY(history.read(kHistoryRecord));
  const auto created = sys::to_integer<std::int64_t>(sys::field(text, "created").value_or(""));
  if (sys::field(text, "format") != "1" || !created) {
    return sys::fail(ErrorCode::InvalidArchive, "the history in " + directory + " is unreadable",
                     "Install the same release of hutch on every node.");
  }
  return import_session(host, id, archive, policy, [&](Store& draft) -> Result<> {
    TRY(load_snapshots(history, draft));
    TRY(copy_log_and_labels(history, draft.dir(), 0600));
    SessionRecord record = TRY(SessionRecord::read(draft.dir(), id));
    record.created = *created;
    NewFiles files(draft.dir());
    TRY(record.write(files));
    // The session's old home may delete its copy as soon as this one appears.
    return sys::check(syncfs(draft.dir().fd().get()), "write", draft.dir().path());
  });
}

Result<> rename_session(const Host& host, const std::string& id, const std::string& new_id) {
  TRY(check_id(id));
  TRY(check_id(new_id));
  const sys::Dir sessions = TRY(TRY(Home::open(host)).sessions());
  const Result<sys::Dir> dir = sessions.open_dir(id);
  if (!dir)
    return dir.error().system_error == ENOENT ? no_such_session(id) : sys::Failure(dir.error());
  const HeldStopped held = TRY(HeldStopped::take(*dir));
  const int parent = sessions.fd().get();
  TRY(sys::check(renameat2(parent, id.c_str(), parent, new_id.c_str(), RENAME_NOREPLACE), "rename",
                 sessions.path_of(id)));
  return sys::check(fsync(parent), "write", sessions.path());
}

}  // namespace hutch::session
