#include "session/transfers.hpp"

#include <climits>

#include "base/sys/text.hpp"
#include "isolation/paths.hpp"

namespace hutch::session {

Result<> record_transfer(Store& store, Transfer action, std::string path, std::uint64_t bytes) {
  if (action != Transfer::Read) TRY(disk::confirm_writes(store.dir(), kData));
  TRY(store.record(audit::FileTransfer{action, std::move(path), bytes}));
  return {};
}

Result<> check_upload_name(const std::string& name) {
  if (name.empty() || name == "." || name == ".." || name.size() > NAME_MAX ||
      name.find_first_of({"/\0", 2}) != std::string::npos) {
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(name) + " is not a file name");
  }
  return {};
}

Result<> add_upload(Session::State& state, const std::string& name,
                    const std::function<Result<std::uint64_t>(const disk::Volume&,
                                                              const sys::Dir& uploads)>& write) {
  TRY(check_upload_name(name));
  Store& store = state.store();
  const sys::Fd lock = TRY(store.lock(LOCK_SH));
  const disk::Volume volume = TRY(store.volume());
  if (!store.workspace().empty() && TRY(store.rules())->policy().profile == Profile::Coding)
    TRY(check_room_for_uploads(store.workspace()));
  if (!volume.root().status("uploads") && TRY(state.link_if_running())) {
    return sys::fail(
        ErrorCode::SessionBusy,
        "with a workspace of your own, the first upload comes before any command",
        "Stop the session first, or put the file in the workspace's uploads directory.");
  }
  const Result<std::uint64_t> bytes = write(volume, TRY(store.uploads(volume)));
  // A delete does not wait for a slow upload.
  TRY(store.check_exists());
  return record_transfer(store, Transfer::Upload, isolation::kUploads + ("/" + name), TRY(bytes));
}

}  // namespace hutch::session
