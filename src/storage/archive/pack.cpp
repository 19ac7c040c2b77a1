#include <unistd.h>

#include <ctime>

#include "base/sys/text.hpp"
#include "base/tree/copy.hpp"
#include "storage/archive/format.hpp"
#include "storage/archive/tar.hpp"

namespace hutch::archive {
namespace {

class Packer {
 public:
  Result<> pack(const sys::Dir& root, std::span<const char* const> tops, int output) {
    archive_write_set_format_pax_restricted(handle_.get());
    // A name is bytes, whatever the locale.
    archive_write_set_format_option(handle_.get(), "pax", "hdrcharset", "BINARY");
    TRY(check(archive_write_open_fd(handle_.get(), output)));
    TRY(add_note(kVersionMember, kVersion));
    TRY(tree::for_each_item(root, tops,
                            [&](const auto& item, const auto& file) { return add(item, file); }));
    TRY(add_note(kDigestMember, digest_.finish()));
    return check(archive_write_close(handle_.get()));
  }

 private:
  Result<> check(long status) const {
    if (status >= ARCHIVE_WARN) return {};
    const int number = archive_errno(handle_.get());
    if (number > 0) return sys::fail_errno("write", "the archive", number);
    return sys::fail(ErrorCode::SystemError, "cannot write the archive: " + reason(handle_));
  }

  Result<> add_header(const tree::Item& item, const std::vector<tree::Extent>& extents) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_copy_pathname(entry.get(), std::string(item.path).c_str());
    archive_entry_set_mode(entry.get(),
                           S_ISDIR(item.mode) ? item.mode : item.mode & ~(S_ISUID | S_ISGID));
    archive_entry_set_mtime(entry.get(), item.modified.tv_sec, item.modified.tv_nsec);
    archive_entry_set_size(entry.get(), item.size);
    if (!item.link.empty()) {
      (S_ISLNK(item.mode) ? archive_entry_copy_symlink : archive_entry_copy_hardlink)(
          entry.get(), item.link.c_str());
    }
    for (const tree::Extent& extent : extents) {
      archive_entry_sparse_add_entry(entry.get(), extent.start, extent.size);
    }
    // A file that is all hole still needs an extent, to be stored as sparse.
    if (extents.empty() && item.size > 0) archive_entry_sparse_add_entry(entry.get(), item.size, 0);
    return check(archive_write_header(handle_.get(), entry.get()));
  }

  Result<> add_note(std::string_view name, std::string_view text) {
    const auto size = static_cast<off_t>(text.size());
    TRY(add_header({name, S_IFREG | 0644, {std::time(nullptr), 0}, size}, {{0, size}}));
    return check(archive_write_data(handle_.get(), text.data(), text.size()));
  }

  Result<> add(const tree::Item& item, const sys::Fd& file) {
    if (item.path.size() > kMaxPath) {
      return sys::fail(ErrorCode::TooLarge,
                       "the path " + sys::quoted(item.path) + " is longer than 64KiB",
                       "Remove that tree, or take a snapshot, which has no such limit.");
    }
    const std::vector<tree::Extent> extents = tree::extents_of(file, item.size);
    digest_.add(item);
    TRY(add_header(item, extents));
    off_t at = 0;
    for (const tree::Extent& extent : extents) {
      TRY(add_span(at, extent.start, nullptr));
      TRY(add_span(at, extent.start + extent.size, &file));
    }
    return add_span(at, item.size, nullptr);
  }

  /// With no `file` it is a hole, which libarchive counts and does not store.
  Result<> add_span(off_t& at, off_t end, const sys::Fd* file) {
    while (at < end) {
      const std::size_t size = std::min<std::size_t>(end - at, block_.size());
      if (file != nullptr) {
        const ssize_t count =
            sys::retry([&] { return pread(file->get(), block_.data(), size, at); });
        TRY(sys::check(count, "read a file"));
        std::fill_n(block_.begin() + count, size - count, '\0');  // It has shrunk meanwhile.
        digest_.add(std::string_view(block_.data(), size));
      }
      TRY(check(archive_write_data(handle_.get(), block_.data(), size)));
      at += static_cast<off_t>(size);
    }
    return {};
  }

  Handle handle_{archive_write_new(), archive_write_free};
  Digest digest_;
  std::string block_ = std::string(1 << 20, '\0');
};

}  // namespace

Result<> pack(const sys::Dir& root, std::span<const char* const> tops, int output) {
  return Packer().pack(root, tops, output);
}

}  // namespace hutch::archive
