#include "base/tree/copy.hpp"

#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"

namespace hutch::tree {
namespace {

constexpr std::size_t kMaxLinkedPathBytes = 256 << 20;

/// Remembers the first path of each file that has several, so that it is carried once.
class HardLinks {
 public:
  Result<std::string> earlier_path(const struct stat& status, const std::string& path) {
    if (status.st_nlink < 2) return std::string();
    const auto [known, fresh] = first_paths_.try_emplace(status.st_ino, path);
    if (!fresh) return known->second;
    bytes_ += path.size();
    if (bytes_ <= kMaxLinkedPathBytes) return std::string();
    return sys::fail(ErrorCode::TooLarge,
                     "the paths of hard-linked files add up to more than 256MiB");
  }

 private:
  std::map<ino_t, std::string> first_paths_;
  std::size_t bytes_ = 0;
};

}  // namespace

std::vector<Extent> extents_of(const sys::Fd& file, off_t size) {
  std::vector<Extent> extents;
  for (off_t at = 0; at < size;) {
    const off_t start = lseek(file.get(), at, SEEK_DATA);
    if (start < 0 && errno != ENXIO) return {{0, size}};
    if (start < 0 || start >= size) break;
    const off_t hole = lseek(file.get(), start, SEEK_HOLE);
    at = hole > start ? std::min(hole, size) : size;
    extents.push_back({start, at - start});
  }
  return extents;
}

Result<> copy_content(const sys::Fd& from, const sys::Fd& to, off_t size) {
  constexpr unsigned long kReflink = 0x40049409;  // FICLONE
  if (size == 0 || ioctl(to.get(), kReflink, from.get()) == 0) return {};
  off_t at = 0;
  for (const Extent& extent : extents_of(from, size)) {
    if (at != extent.start) TRY(sys::check(lseek(to.get(), extent.start, SEEK_SET), "copy a file"));
    for (at = extent.start; at < extent.start + extent.size;) {
      const ssize_t sent = sys::retry(
          [&] { return sendfile(to.get(), from.get(), &at, extent.start + extent.size - at); });
      TRY(sys::check(sent, "copy a file"));
      if (sent == 0) return {};
    }
  }
  return at == size ? Result<>() : sys::check(ftruncate(to.get(), size), "copy a file");
}

Result<> for_each_item(const sys::Dir& root, std::span<const char* const> tops,
                       const std::function<Result<>(const Item&, const sys::Fd&)>& take) {
  HardLinks links;
  const auto visit = [&](const Entry& entry) -> Result<> {
    Item item{entry.path, entry.status.st_mode, entry.status.st_mtim};
    sys::Fd file;
    if (S_ISLNK(item.mode)) {
      item.link = TRY(entry.parent.read_link(entry.name));
    } else if (S_ISREG(item.mode)) {
      file = TRY(open_regular(entry.parent, entry.name));
      const struct stat status = TRY(file.status());
      item.link = TRY(links.earlier_path(status, entry.path));
      if (item.link.empty()) item.size = status.st_size;
    } else if (!S_ISDIR(item.mode) && !S_ISFIFO(item.mode)) {
      return {};
    }
    // Only a failure to read can mean that the entry has gone.
    return take(item, file).map_error([](Error error) {
      if (has_changed(error)) error.system_error = 0;
      return error;
    });
  };
  return walk(root, {[&](const Entry& entry) -> Result<bool> {
                if (entry.path.size() == entry.name.size() && !sys::contains(tops, entry.name))
                  return false;
                const Result<> visited = visit(entry);
                if (!visited && !has_changed(visited.error())) TRY(visited);
                return true;
              }});
}

Result<> copy(const sys::Dir& from, std::span<const char* const> tops, const sys::Dir& to,
              sys::Owner owner) {
  Builder builder(to, owner);
  TRY(for_each_item(from, tops, [&](const Item& item, const sys::Fd& file) {
    return builder.add(item,
                       [&](const sys::Fd& made) { return copy_content(file, made, item.size); });
  }));
  return builder.finish();
}

}  // namespace hutch::tree
