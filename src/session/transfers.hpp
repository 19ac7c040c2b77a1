#pragma once

#include <fcntl.h>

#include "session/state.hpp"

/// What transfers of files and of folders share.
namespace hutch::session {

using Transfer = audit::FileTransfer::Action;

template <class Use>
auto use_files(Session::State& state, Use use) {
  return despite_stops(state.connector(),
                       [&](const auto& link) { return use(link->guest()->files()); });
}

/// Does a write to a running sandbox. A write can outlast its sandbox, and a restore or a new
/// `limits.disk` may then have replaced the volume that it went to.
template <class Write>
auto write_files(Session::State& state, Write write) {
  const Store& store = state.store();
  return despite_stops(
      state.connector(), [&](const auto& link) -> decltype(write(link->guest()->files())) {
        const Result<sys::Fd> volume = store.dir().open_file(kData, O_PATH);
        if (!link->guest()->is_alive()) return isolation::stopped();
        auto written = write(link->guest()->files());
        if (link->guest()->is_alive() || (!written && isolation::is_stop(written.error())))
          return written;
        const sys::Fd lock = TRY(store.lock(LOCK_SH));
        const Result<struct stat> before = volume ? volume->status() : sys::Failure(volume.error());
        if (TRY(before).st_ino != TRY(store.dir().status(kData)).st_ino)
          return isolation::stopped_during_write();
        return written;
      });
}

Result<> record_transfer(Store& store, Transfer action, std::string path, std::uint64_t bytes);

/// Has `write` put `name` among the uploads, and logs that. It gives the number of bytes.
Result<> add_upload(Session::State& state, const std::string& name,
                    const std::function<Result<std::uint64_t>(const disk::Volume&,
                                                              const sys::Dir& uploads)>& write);

Result<> check_upload_name(const std::string& name);

}  // namespace hutch::session
