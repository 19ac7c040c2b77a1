#include "base/tree/items.hpp"

#include <map>
#include <tuple>

#include "base/sys/text.hpp"

namespace hutch::tree {
namespace {

/// Remembers how to reach each file that has several links, so that it is carried once.
class HardLinks {
 public:
  [[nodiscard]] const std::string* find(const struct stat& status) const {
    const auto known = status.st_nlink > 1 ? paths_.find(key_of(status)) : paths_.end();
    return known == paths_.end() ? nullptr : &known->second;
  }

  Result<> add(const struct stat& status, std::string path) {
    constexpr std::size_t kMaxBytes = 256 << 20;
    constexpr std::size_t kBytesPerEntry = 128;
    bytes_ += path.size() + kBytesPerEntry;
    if (bytes_ > kMaxBytes) {
      return sys::fail(ErrorCode::TooLarge,
                       "the table of hard-linked files would take more than 256MiB");
    }
    paths_.emplace(key_of(status), std::move(path));
    return {};
  }

 private:
  /// An inode's number is not enough, because a new file can get that of a deleted one.
  using Key = std::tuple<ino_t, off_t, time_t, long>;

  static Key key_of(const struct stat& status) {
    return {status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  }

  std::map<Key, std::string> paths_;
  std::size_t bytes_ = 0;
};

/// Counts the space that items take. For a tree at rest, it is no more than `measure` finds.
class Tally {
 public:
  void add_name(const std::string& name) { names_ += name.size(); }

  void add_inode(const Item& item, const struct stat& status) {
    constexpr std::uint64_t kBlock = 4096;
    ++inodes_;
    const std::uint64_t allocated = static_cast<std::uint64_t>(status.st_blocks) * 512;
    if (!S_ISREG(status.st_mode)) {
      (S_ISDIR(status.st_mode) ? directories_ : content_) += allocated;
      return;
    }
    std::uint64_t bytes = 0;
    for (const Extent& extent : item.extents) bytes += extent.size;
    bytes = (bytes + kBlock - 1) / kBlock * kBlock;
    // A compressed file takes less than its extents. For a changing file, the count may be stale.
    content_ += clock_.has_seen_change(status) ? bytes : std::min(bytes, allocated);
  }

  /// Names are stored in their directories, which may have grown since they were counted.
  [[nodiscard]] Space total() const { return {content_ + std::max(directories_, names_), inodes_}; }

 private:
  ChangeClock clock_;
  std::uint64_t content_ = 0;
  std::uint64_t directories_ = 0;
  std::uint64_t names_ = 0;
  std::uint64_t inodes_ = 0;
};

/// An entry as it was when it was opened.
struct Source {
  Item item;
  sys::Fd file;
  struct stat status {};
  bool is_further_link = false;
};

Result<Source> open_source(const Entry& entry, const HardLinks& links, const Layering* layering) {
  Source source{.status = entry.status};
  // An overlay's whiteouts are links to one file, but each is carried by itself.
  if (S_ISCHR(entry.status.st_mode)) {
    source.item = {entry.path, S_IFCHR};
    source.status.st_nlink = 1;
    return source;
  }
  if (S_ISREG(entry.status.st_mode)) {
    source.file = TRY(open_regular(entry.parent, entry.name));
    source.status = TRY(source.file.status());
  }
  Item& item = source.item;
  item = {entry.path, source.status.st_mode, source.status.st_mtim};
  if (const std::string* earlier = S_ISDIR(item.mode) ? nullptr : links.find(source.status)) {
    item.mode = S_IFREG | (item.mode & ~S_IFMT);
    item.link = *earlier;
    source.is_further_link = true;
  } else if (S_ISLNK(item.mode)) {
    item.link = TRY(entry.parent.read_link(entry.name));
  } else if (S_ISREG(item.mode)) {
    item.size = source.status.st_size;
    item.extents = extents_of(source.file, item.size);
    // The file may have been filled while its extents were read, which the tally has to know.
    if (item.size > 0) source.status.st_ctim = TRY(source.file.status()).st_ctim;
  }
  if (layering == nullptr || source.is_further_link) return source;
  item.owner = layering->inside(source.status);
  if (S_ISDIR(item.mode) || S_ISREG(item.mode))
    item.attributes = TRY(layering->read(entry.parent, entry.name));
  return source;
}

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

Result<Space> for_each_item(const sys::Dir& root, std::span<const char* const> tops,
                            const Receiver& receiver, const Bounds& bounds,
                            const Layering* layering) {
  HardLinks links;
  Tally tally;
  const auto visit = [&](const Entry& entry) -> Result<bool> {
    const mode_t mode = entry.status.st_mode;
    if (entry.depth == 0 && !sys::contains(tops, entry.name)) return false;
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode) &&
        (layering == nullptr || !is_whiteout(entry.status)))
      return false;
    TRY(bounds.check());
    Result<Source> opened = open_source(entry, links, layering);
    if (!opened && has_changed(opened.error())) return false;
    const Source source = TRY(std::move(opened));

    tally.add_name(entry.name);
    if (!source.is_further_link) tally.add_inode(source.item, source.status);
    const Space total = tally.total();
    if (total.bytes > bounds.most.bytes || total.inodes > bounds.most.inodes)
      return sys::Failure(bounds.excess);

    TRY(receiver.take(source.item, source.file));
    if (!S_ISDIR(mode) && !source.is_further_link && source.status.st_nlink > 1)
      TRY(links.add(source.status, TRY(receiver.link_to(source.item))));
    return true;
  };
  TRY(walk(root, {visit}));
  TRY(bounds.check());
  return tally.total();
}

}  // namespace hutch::tree
