#include "session/host_folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/sys/text.hpp"
#include "isolation/identity.hpp"

namespace hutch::session {

HostFolderWriter::HostFolderWriter(const sys::Dir& root, const Limits& limits)
    : root_(root), fits_{[](std::uint64_t) { return Result<>(); }}, expansion_(limits) {}

Result<sys::Dir> HostFolderWriter::make_directories(const std::string& path) const {
  if (Result<sys::Dir> there = root_.open_dir(path.empty() ? "." : path)) return there;
  sys::Dir dir = TRY(root_.open_dir("."));
  for (const std::string_view part : sys::split(path, "/")) {
    if (fits_.when_whole) TRY(fits_.when_whole(0));
    const auto acting = TRY(isolation::act_as(owner_));
    TRY(dir.make_dir_if_missing(std::string(part), 0755));
    if (!S_ISDIR(TRY(dir.status(std::string(part))).st_mode)) {
      return sys::Failure(Error{ErrorCode::InvalidArgument,
                                dir.path_of(std::string(part)) + " is in the way of a directory",
                                "Remove it, or copy the folder to a new place.", ENOTDIR});
    }
    dir = TRY(dir.open_dir(std::string(part)));
  }
  return dir;
}

Result<> HostFolderWriter::add_symlink(const sys::Dir& dir, const std::string& name,
                                       const tree::FolderItem& item) {
  if (!owner_ && !tree::stays_inside(item.path, item.link)) {
    skipped.push_back(item.path);
    return {};
  }
  if (fits_.when_whole) TRY(fits_.when_whole(0));
  const auto acting = TRY(isolation::act_as(owner_));
  return isolation::replace_symlink(dir, name, item.link);
}

Result<> HostFolderWriter::add(const tree::FolderItem& item) {
  if (item.type == FileInfo::Type::Directory) {
    TRY(make_directories(item.path));
    return {};
  }
  const std::string name = sys::name_of(item.path);
  const sys::Dir dir = TRY(make_directories(item.path.substr(0, item.path.size() - name.size())));
  if (item.type == FileInfo::Type::Symlink) return add_symlink(dir, name, item);
  sys::Fd earlier;
  if (!item.link.empty()) {
    earlier = TRY(root_.open_file(item.link, O_RDONLY | O_NONBLOCK));
    TRY(expansion_.add(TRY(earlier.status()).st_size));
  }
  const isolation::Attributes attributes{
      .mode = item.mode(), .modified = item.modified, .keeps_access = true, .obeys_umask = !owner_};
  bytes += TRY(isolation::write_whole(dir, name, earlier ? source_of(earlier.get()) : item.content,
                                      fits_, isolation::Rights(owner_), attributes));
  return {};
}

}  // namespace hutch::session
