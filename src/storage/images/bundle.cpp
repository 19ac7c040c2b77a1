#include "storage/images/bundle.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

#include "base/sys/text.hpp"

namespace hutch::images {
namespace {

struct TarMember {
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::string link;  ///< `docker save` writes a repeated layer as a symlink.
};

using TarMembers = std::map<std::string, TarMember>;

sys::Failure not_in_bundle(const std::string& path) {
  return sys::fail(ErrorCode::NotFound, "it has no file " + sys::quoted(path));
}

Result<Blob> open_in_directory(const sys::Dir& dir, const std::string& path) {
  // With O_PATH, a device or a FIFO is not opened.
  const Result<sys::Fd> found = sys::Fd::adopt(
      sys::open_resolved(dir.fd().get(), path, O_PATH, 0, RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS),
      "open", sys::quoted(path));
  if (!found) {
    const int number = found.error().system_error;
    const bool is_missing =
        sys::contains(std::array{ENOENT, ENOTDIR, EXDEV, ELOOP, ENAMETOOLONG}, number);
    return is_missing ? not_in_bundle(path) : sys::Failure(found.error());
  }
  const struct stat status = TRY(found->status());
  if (!S_ISREG(status.st_mode)) return not_in_bundle(path);
  Result<sys::Fd> file = sys::Fd::open(found->proc_path(), O_RDONLY);
  if (!file) return sys::fail_errno("open", sys::quoted(path), file.error().system_error);
  return Blob{*std::move(file), 0, status.st_size};
}

std::optional<TarMembers> list_tar(const sys::Fd& file) {
  constexpr int kMostMembers = 10'000;
  const archive::Handle reader(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(reader.get());
  if (lseek(file.get(), 0, SEEK_SET) != 0 ||
      archive_read_open_fd(reader.get(), file.get(), 4096) != ARCHIVE_OK) {
    return std::nullopt;
  }
  TarMembers members;
  for (int count = 0; count < kMostMembers; ++count) {
    archive_entry* entry = nullptr;
    const int status = read_header(reader.get(), &entry);
    if (status == ARCHIVE_EOF) return members;
    if (status != ARCHIVE_OK || archive_entry_sparse_count(entry) > 0) break;
    const char* name = archive_entry_pathname(entry);
    const char* hard = archive_entry_hardlink(entry);
    const char* soft = archive_entry_symlink(entry);
    const std::string path = sys::normalise(name != nullptr ? name : "");
    TarMember member{static_cast<std::uint64_t>(archive_filter_bytes(reader.get(), 0)),
                     static_cast<std::uint64_t>(archive_entry_size(entry))};
    if (hard != nullptr) member.link = sys::normalise(hard);
    if (soft != nullptr) member.link = sys::normalise(soft, sys::parent_of(path));
    if (path.size() + member.link.size() > kMaxImagePath) break;
    if (!member.link.empty() || S_ISREG(archive_entry_mode(entry))) members[path] = member;
  }
  return std::nullopt;
}

}  // namespace

Bundle bundle_in_directory(Store& store, const sys::Dir& dir) {
  return [&store, &dir](const std::string& path) -> Result<Blob> {
    Result<Blob> blob = open_in_directory(dir, path);
    if (blob || blob.error().system_error != EACCES) return blob;
    // An archive that has been unpacked belongs to the image's users.
    TRY(store.with_rights([&] {
      blob = open_in_directory(dir, path);
      return Result<>();
    }));
    return blob;
  };
}

std::optional<Bundle> bundle_in_tar(const sys::Fd& file) {
  std::optional<TarMembers> listed = list_tar(file);
  if (!listed) return std::nullopt;
  return [&file, members = *std::move(listed)](const std::string& path) -> Result<Blob> {
    constexpr int kMostLinks = 8;
    auto found = members.find(sys::normalise(path));
    for (int links = 0; found != members.end() && links <= kMostLinks; ++links) {
      const TarMember& member = found->second;
      if (member.link.empty()) return Blob{TRY(file.duplicate()), member.start, member.size};
      found = members.find(member.link);
    }
    return not_in_bundle(path);
  };
}

}  // namespace hutch::images
