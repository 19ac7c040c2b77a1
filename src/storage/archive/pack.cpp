#include <unistd.h>

#include <ctime>

#include "base/sys/text.hpp"
#include "storage/archive/digest.hpp"
#include "storage/archive/format.hpp"
#include "storage/archive/output.hpp"
#include "storage/archive/tar.hpp"

namespace hutch::archive {
namespace {

class Packer {
 public:
  Packer(int output, const tree::Bounds& bounds, std::string note = {},
         const tree::Layering* layering = nullptr)
      : bounds_(bounds), note_(std::move(note)), layering_(layering), output_(output, bounds) {}

  Result<> pack(const sys::Dir& root, std::span<const char* const> tops) {
    // Freeing the handle would pad out the last member and end the archive. After an error,
    // `write_block` refuses that.
    state_ = write_members(root, tops);
    return state_;
  }

 private:
  Result<> write_members(const sys::Dir& root, std::span<const char* const> tops) {
    // The restricted form of pax would drop the fractions of seconds.
    archive_write_set_format_pax(handle_.get());
    // A name is bytes, whatever the locale.
    archive_write_set_format_option(handle_.get(), "pax", "hdrcharset", "BINARY");
    archive_write_set_format_option(handle_.get(), "pax", "xattrheader", "LIBARCHIVE");
    TRY(check(archive_write_open(handle_.get(), this, nullptr, write_block, nullptr)));
    TRY(add_note(kVersionMember, std::to_string(format_) + "\n"));
    if (layering_ != nullptr) {
      digest_.add_note(note_);
      TRY(add_note(kNoteMember, note_));
    }
    const auto take = [&](const tree::Item& item, const sys::Fd& file) { return add(item, file); };
    TRY(tree::for_each_item(root, tops, {take}, bounds_, layering_));
    TRY(add_note(kDigestMember, digest_.finish()));
    return check(archive_write_close(handle_.get()));
  }

  static la_ssize_t write_block(struct archive*, void* self, const void* bytes, std::size_t size) {
    Packer& packer = *static_cast<Packer*>(self);
    if (packer.state_)
      packer.state_ = packer.output_.write({static_cast<const char*>(bytes), size});
    return packer.state_ ? static_cast<la_ssize_t>(size) : -1;
  }

  Result<> check(long status) const {
    if (!state_ || status >= ARCHIVE_WARN) return state_;
    return sys::fail(ErrorCode::SystemError, "cannot write the archive: " + reason(handle_));
  }

  Result<> add_header(const tree::Item& item) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_copy_pathname(entry.get(), std::string(item.path).c_str());
    archive_entry_set_mode(entry.get(), item.mode);
    archive_entry_set_mtime(entry.get(), item.modified.tv_sec, item.modified.tv_nsec);
    archive_entry_set_size(entry.get(), item.size);
    archive_entry_set_uid(entry.get(), item.owner.uid);
    archive_entry_set_gid(entry.get(), item.owner.gid);
    for (const auto& [name, value] : item.attributes)
      archive_entry_xattr_add_entry(entry.get(), name.c_str(), value.data(), value.size());
    if (!item.link.empty()) {
      (S_ISLNK(item.mode) ? archive_entry_copy_symlink : archive_entry_copy_hardlink)(
          entry.get(), item.link.c_str());
    }
    for (const tree::Extent& extent : item.extents) {
      archive_entry_sparse_add_entry(entry.get(), extent.start, extent.size);
    }
    // A file that is all hole still needs an extent, to be stored as sparse.
    if (item.extents.empty() && item.size > 0)
      archive_entry_sparse_add_entry(entry.get(), item.size, 0);
    return check(archive_write_header(handle_.get(), entry.get()));
  }

  Result<> add_note(std::string_view name, std::string_view text) {
    const auto size = static_cast<off_t>(text.size());
    TRY(add_header({name, S_IFREG | 0644, {std::time(nullptr), 0}, size, {}, {{0, size}}}));
    return check(archive_write_data(handle_.get(), text.data(), text.size()));
  }

  Result<> add(tree::Item item, const sys::Fd& file) {
    if (item.path.size() > kMaxPath) {
      return sys::fail(ErrorCode::TooLarge,
                       "the path " + sys::quoted(item.path) + " is longer than 64KiB",
                       "Remove that tree, or take a snapshot, which has no such limit.");
    }
    if (!S_ISDIR(item.mode)) item.mode &= ~(S_ISUID | S_ISGID);
    digest_.add(item);
    TRY(add_header(item));
    off_t at = 0;
    for (const tree::Extent& extent : item.extents) {
      TRY(add_span(at, extent.start, nullptr));
      TRY(add_span(at, extent.start + extent.size, &file));
    }
    return add_span(at, item.size, nullptr);
  }

  /// With no `file` it is a hole, which libarchive counts and does not store.
  Result<> add_span(off_t& at, off_t end, const sys::Fd* file) {
    while (at < end) {
      TRY(bounds_.check());
      const std::size_t size = std::min<std::size_t>(end - at, block_.size());
      if (file != nullptr) {
        const ssize_t count =
            sys::retry([&] { return pread(file->get(), block_.data(), size, at); });
        TRY(sys::check(count, "read a file"));
        std::fill_n(block_.begin() + count, size - count, '\0');  // It has shrunk meanwhile.
        digest_.add(at, std::string_view(block_.data(), size));
      }
      TRY(check(archive_write_data(handle_.get(), block_.data(), size)));
      at += static_cast<off_t>(size);
    }
    return {};
  }

  const tree::Bounds& bounds_;
  std::string note_;
  const tree::Layering* layering_;
  int format_ = layering_ != nullptr ? kLayersFormat : kFormat;
  Output output_;
  Result<> state_;
  Digest digest_{format_};
  std::string block_ = std::string(1 << 20, '\0');
  Handle handle_{archive_write_new(), archive_write_free};  ///< Last, as freeing it uses the rest.
};

}  // namespace

Result<> pack(const sys::Dir& root, std::span<const char* const> tops, int output,
              const tree::Bounds& bounds) {
  return Packer(output, bounds).pack(root, tops);
}

Result<> pack_layers(const sys::Dir& root, std::span<const char* const> tops, int output,
                     const std::string& note, const tree::Layering& layering,
                     const tree::Bounds& bounds) {
  return Packer(output, bounds, note, &layering).pack(root, tops);
}

}  // namespace hutch::archive
