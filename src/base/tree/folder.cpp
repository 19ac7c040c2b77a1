#include "base/tree/folder.hpp"

#include <fcntl.h>

#include "base/sys/text.hpp"

namespace hutch::tree {
namespace {

Result<> send_host_file(const sys::Dir& dir, const std::string& name, FolderItem item,
                        const FolderSink& take) {
  // Without O_NONBLOCK, a FIFO that has just taken the file's place would make this wait.
  const sys::Fd file = TRY(dir.open_file(name, O_RDONLY | O_NONBLOCK));
  const struct stat status = TRY(file.status());
  if (!S_ISREG(status.st_mode)) return {};
  item.executable = (status.st_mode & S_IXUSR) != 0;
  item.size = status.st_size;
  item.content = exactly(item.size, source_of(file.get()), dir.path_of(name));
  return take(item);
}

}  // namespace

Result<> check_folder_size(std::string_view path, std::size_t count) {
  if (count > kMaxFolderEntries) {
    return sys::fail(ErrorCode::TooLarge, "the folder has more than 250,000 entries",
                     "Take it in parts, or as one archive file.");
  }
  if (path.size() <= kMaxFolderPath) return {};
  return sys::fail(ErrorCode::TooLarge,
                   "the path " + sys::quoted(path) + " is longer than 3,500 bytes");
}

Source exactly(std::uint64_t size, Source source, std::string path) {
  return [left = size, source = std::move(source),
          path = std::move(path)](std::span<char> buffer) mutable -> Result<std::size_t> {
    if (left == 0) return 0;
    const std::size_t count =
        TRY(source(buffer.first(std::min<std::uint64_t>(left, buffer.size()))));
    left -= count;
    if (count > 0) return count;
    return sys::fail(ErrorCode::SessionBusy, path + " shrank while it was being copied",
                     "Try again when nothing is writing to it.");
  };
}

Folder host_folder(const sys::Dir& root) {
  return [&root](const FolderSink& take) -> Result<> {
    std::size_t count = 0;
    for (std::vector<std::string> waiting{""}; !waiting.empty();) {
      const std::string prefix = std::move(waiting.back());
      waiting.pop_back();
      const sys::Dir dir = TRY(root.open_dir(prefix.empty() ? "." : prefix));
      for (const auto& [name, type] : TRY(dir.entries())) {
        const struct stat status = TRY(dir.status(name));
        FolderItem item{.path = prefix + name, .modified = status.st_mtime};
        TRY(check_folder_size(item.path, ++count));
        if (S_ISREG(status.st_mode)) {
          TRY(send_host_file(dir, name, std::move(item), take));
        } else if (S_ISLNK(status.st_mode)) {
          item.type = FileInfo::Type::Symlink;
          item.link = TRY(dir.read_link(name));
          TRY(take(item));
        } else if (S_ISDIR(status.st_mode)) {
          item.type = FileInfo::Type::Directory;
          TRY(take(item));
          waiting.push_back(item.path + "/");
        }
      }
    }
    return {};
  };
}

// After a name, ".." could climb out through another symlink. At the start it climbs only through
// the link's own directories, which are real ones.
bool stays_inside(std::string_view path, std::string_view target) {
  std::vector<std::string_view> parts = sys::split(target, "/");
  std::erase(parts, ".");
  const auto first_name =
      std::ranges::find_if(parts, [](std::string_view part) { return part != ".."; });
  return !target.empty() && !target.starts_with('/') &&
         first_name - parts.begin() <= std::ranges::count(path, '/') &&
         std::find(first_name, parts.end(), "..") == parts.end();
}

}  // namespace hutch::tree
