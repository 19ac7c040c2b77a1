#include "session/new_files.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace hutch::session {

Result<> NewFiles::write(const std::string& name, std::string_view content) {
  sys::Fd file = TRY(dir_.open_file(name, O_WRONLY | O_CREAT | O_TRUNC));
  TRY(sys::write_all(file.get(), content, dir_.path_of(name)));
  // This only starts the write. If that fails, fsync reports it.
  sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  files_.emplace_back(name, std::move(file));
  return {};
}

Result<> NewFiles::sync() const {
  for (const auto& [name, file] : files_)
    TRY(sys::check(fsync(file.get()), "write", dir_.path_of(name)));
  return sys::check(fsync(dir_.fd().get()), "write", dir_.path());
}

}  // namespace hutch::session
