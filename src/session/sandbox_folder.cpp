#include "session/sandbox_folder.hpp"

#include <unordered_set>

#include "base/sys/text.hpp"
#include "session/size_check.hpp"

namespace hutch::session {
namespace {

/// Opens the files of one folder, and counts what holes and repeats add to it.
class FolderFiles {
 public:
  FolderFiles(const isolation::Files& files, const Limits& limits)
      : files_(files), expansion_(limits), memory_left_(limits.memory + 2 * limits.tmp) {}

  Result<isolation::OpenFile> open(const std::string& path) {
    isolation::OpenFile file = TRY(files_.open(path));
    const bool is_repeat = !seen_.insert(file.identity).second;
    std::uint64_t stored = is_repeat ? 0 : std::min(file.stored, file.size);
    // A guest's word is believed only as far as its memory could hold such files.
    if (file.is_in_memory) {
      stored = std::min(stored, memory_left_);
      memory_left_ -= stored;
    }
    TRY(expansion_.add(file.size - stored));
    file.content = tree::exactly(file.size, std::move(file.content), path);
    return file;
  }

 private:
  const isolation::Files& files_;
  Expansion expansion_;
  std::uint64_t memory_left_;
  std::unordered_set<std::uint64_t> seen_;
};

/// How many parts `path` has after those that it shares with `earlier`.
std::size_t new_parts(std::string_view path, std::string_view earlier) {
  return 1 + std::count(std::ranges::mismatch(path, earlier).in1, path.end(), '/');
}

}  // namespace

Result<std::vector<FileInfo>> list_beneath(const isolation::Files& files, const std::string& top) {
  constexpr std::size_t kMaxPathBytes = 32 << 20;
  std::vector<FileInfo> all = TRY(files.list(top));
  std::size_t path_bytes = 0;
  for (std::size_t index = 0; index < all.size(); ++index) {
    const std::string path = all[index].name;
    if (all[index].type != FileInfo::Type::Directory) continue;
    Result<std::vector<FileInfo>> inside = files.list(top + "/" + path);
    if (!inside && sys::contains(std::array{ENOENT, ENOTDIR, EACCES}, inside.error().system_error))
      continue;
    for (FileInfo& file : TRY(std::move(inside))) {
      file.name.insert(0, path + "/");
      TRY(tree::check_folder_size(file.name, all.size() + 1));
      path_bytes += file.name.size();
      if (path_bytes > kMaxPathBytes)
        return sys::fail(ErrorCode::TooLarge, "the folder's paths add up to more than 32MiB");
      all.push_back(std::move(file));
    }
  }
  std::ranges::sort(all, {}, &FileInfo::name);
  return all;
}

Result<tree::Folder> sandbox_folder(const isolation::Files& files, const std::string& top,
                                    const Policy& policy) {
  std::vector<FileInfo> all;
  FolderFiles trial(files, policy.limits);
  for (FileInfo& file : TRY(list_beneath(files, top))) {
    const std::string path = top + "/" + file.name;
    if (file.type == FileInfo::Type::Other || (file.mode == 0 && files.is_hidden(path))) continue;
    // A small file that everyone can read needs no trial, since it can hardly cause an error.
    constexpr std::uint64_t kSmall = 64 << 10;
    const bool is_directory = file.type == FileInfo::Type::Directory;
    const unsigned open_to_all = is_directory ? 0555 : 0444;
    const bool may_be_closed = (file.mode & open_to_all) != open_to_all;
    if (is_directory && may_be_closed) TRY(files.list(path));
    if (file.type == FileInfo::Type::File && (may_be_closed || file.size > kSmall))
      TRY(trial.open(path));
    all.push_back(std::move(file));
  }
  return [&files, top, all = std::move(all),
          limits = policy.limits](const tree::FolderSink& take) -> Result<> {
    FolderFiles opener(files, limits);
    for (const FileInfo& file : all) {
      const std::string path = top + "/" + file.name;
      tree::FolderItem item{file.name, file.type, (file.mode & S_IXUSR) != 0, file.modified};
      if (file.type == FileInfo::Type::Symlink) item.link = TRY(files.read_link(path));
      if (file.type == FileInfo::Type::File) {
        isolation::OpenFile opened = TRY(opener.open(path));
        item.size = opened.size;
        item.content = std::move(opened.content);
      }
      TRY(take(item));
    }
    return {};
  };
}

Result<> write_into_sandbox(const isolation::Files& files, const std::string& top,
                            const tree::Folder& folder, const Limits& limits,
                            const isolation::SizeCheck& fits, std::uint64_t& total) {
  Expansion expansion(limits);
  std::string last_path;
  return folder([&](const tree::FolderItem& item) -> Result<> {
    const std::string path = top + "/" + item.path;
    // It may need a new directory for each part of its path.
    for (std::size_t part = 0; fits.when_whole && part < new_parts(item.path, last_path); ++part)
      TRY(fits.when_whole(0));
    last_path = item.path;
    if (item.type != FileInfo::Type::File) {
      return item.link.empty() ? files.make_directory(path) : files.make_symlink(path, item.link);
    }
    isolation::OpenFile earlier;
    if (!item.link.empty()) earlier = TRY(files.open(top + "/" + item.link));
    TRY(expansion.add(earlier.size));
    const Source content =
        item.link.empty() ? item.content : tree::exactly(earlier.size, earlier.content, path);
    total +=
        TRY(files.write(path, content, fits,
                        {.mode = item.mode(), .modified = item.modified, .keeps_access = true}));
    return {};
  });
}

}  // namespace hutch::session
