#include "storage/archive/folder_tar.hpp"

#include "base/sys/text.hpp"
#include "base/sys/transfer.hpp"
#include "storage/archive/format.hpp"

namespace hutch::archive {
namespace {

using ItemType = FileInfo::Type;

class FolderWriter {
 public:
  explicit FolderWriter(const Sink& sink) : sink_(sink) {}

  Result<> write(const tree::Folder& folder) {
    archive_write_set_format_pax_restricted(handle_.get());
    archive_write_set_format_option(handle_.get(), "pax", "hdrcharset", "BINARY");
    archive_write_set_bytes_per_block(handle_.get(), 256 << 10);
    archive_write_set_bytes_in_last_block(handle_.get(), 1);
    TRY(check(archive_write_open(handle_.get(), this, nullptr, write_block, nullptr)));
    // Freeing the handle would end the archive properly. After an error, `write_block` refuses
    // that.
    const Result<> added = folder([&](const tree::FolderItem& item) { return add(item); });
    if (!added) return state_ = added;
    return check(archive_write_close(handle_.get()));
  }

 private:
  static la_ssize_t write_block(struct archive*, void* self, const void* bytes, std::size_t size) {
    FolderWriter& writer = *static_cast<FolderWriter*>(self);
    if (writer.state_) writer.state_ = writer.sink_({static_cast<const char*>(bytes), size});
    return writer.state_ ? static_cast<la_ssize_t>(size) : -1;
  }

  Result<> check(long status) const {
    if (!state_ || status >= ARCHIVE_WARN) return state_;
    return sys::fail(ErrorCode::SystemError, "cannot write the tar: " + reason(handle_));
  }

  Result<> add(const tree::FolderItem& item) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    constexpr std::array<mode_t, 3> kTypes{S_IFREG, S_IFDIR, S_IFLNK};
    archive_entry_copy_pathname(entry.get(), item.path.c_str());
    archive_entry_set_mode(entry.get(), kTypes.at(static_cast<int>(item.type)) | item.mode());
    archive_entry_set_mtime(entry.get(), item.modified, 0);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(item.size));
    if (item.type == ItemType::Symlink) archive_entry_copy_symlink(entry.get(), item.link.c_str());
    TRY(check(archive_write_header(handle_.get(), entry.get())));
    if (item.size == 0) return {};
    TRY(sys::pour(item.content, [&](std::string_view bytes) {
      return check(archive_write_data(handle_.get(), bytes.data(), bytes.size()));
    }));
    return {};
  }

  const Sink& sink_;
  Result<> state_;
  Handle handle_{archive_write_new(), archive_write_free};  ///< Last, as freeing it uses the rest.
};

class FolderReader {
 public:
  explicit FolderReader(const Source& source) : source_(source) {}

  Result<> read(const tree::FolderSink& take) {
    archive_read_support_format_tar(handle_.get());
    TRY(check(archive_read_open(handle_.get(), this, nullptr, read_block, nullptr)));
    for (std::size_t count = 1;; ++count) {
      archive_entry* entry = nullptr;
      const int status = archive_read_next_header(handle_.get(), &entry);
      if (status == ARCHIVE_EOF) break;
      TRY(check(status));
      const tree::FolderItem item = TRY(item_of(entry));
      TRY(tree::check_folder_size(item.path, count));
      if (!item.path.empty() && item.type != ItemType::Other) TRY(take(item));
    }
    // libarchive also accepts a tar that stops between two members, with no block to end it.
    if (archive_filter_bytes(handle_.get(), 0) == archive_read_header_position(handle_.get()))
      return bad("it ends early");
    // A sender may not listen until it has sent all of its padding.
    TRY(sys::pour(
        source_, [](std::string_view) { return Result<>(); }, 16 << 20));
    return {};
  }

 private:
  static sys::Failure bad(const std::string& why) {
    return sys::fail(
        ErrorCode::InvalidArchive, "the folder's tar cannot be used: " + why,
        "Send an uncompressed tar of what is in the folder, as from `tar -C DIR -c .`.");
  }

  static la_ssize_t read_block(struct archive*, void* self, const void** bytes) {
    FolderReader& reader = *static_cast<FolderReader*>(self);
    const Result<std::size_t> count = reader.source_(reader.block_);
    if (!count) reader.state_ = sys::Failure(count.error());
    *bytes = reader.block_.data();
    return count ? static_cast<la_ssize_t>(*count) : -1;
  }

  Result<> check(long status) const {
    if (!state_ || status >= 0 || status == ARCHIVE_WARN) return state_;
    return bad(reason(handle_));
  }

  static Result<std::string> path_inside(const char* name) {
    const std::string_view path = name != nullptr ? name : "";
    if (path.starts_with('/') || sys::contains(sys::split(path, "/"), ".."))
      return bad(sys::quoted(path) + " is not inside the folder");
    return sys::normalise(path).substr(1);
  }

  Result<tree::FolderItem> item_of(archive_entry* entry) {
    const mode_t mode = archive_entry_mode(entry);
    tree::FolderItem item{.path = TRY(path_inside(archive_entry_pathname(entry))),
                          .executable = (mode & S_IXUSR) != 0,
                          .modified = archive_entry_mtime(entry)};
    if (const char* earlier = archive_entry_hardlink(entry)) {
      item.link = TRY(path_inside(earlier));
      if (item.link.empty()) return bad(sys::quoted(item.path) + " is a link to the folder");
    } else if (S_ISLNK(mode) && archive_entry_symlink(entry) != nullptr) {
      item.type = ItemType::Symlink;
      item.link = archive_entry_symlink(entry);
    } else if (!S_ISREG(mode)) {
      item.type = S_ISDIR(mode) ? ItemType::Directory : ItemType::Other;
    } else if (archive_entry_sparse_count(entry) > 0) {
      // A few bytes of it could stand for any number of zeros.
      return bad(sys::quoted(item.path) + " is stored as a sparse file");
    } else {
      item.size = archive_entry_size(entry);
      item.content = [this](std::span<char> buffer) -> Result<std::size_t> {
        const la_ssize_t count = archive_read_data(handle_.get(), buffer.data(), buffer.size());
        TRY(check(count < 0 ? ARCHIVE_FATAL : ARCHIVE_OK));
        return count;
      };
    }
    return item;
  }

  const Source& source_;
  Result<> state_;
  std::string block_ = std::string(256 << 10, '\0');
  Handle handle_{archive_read_new(), archive_read_free};
};

}  // namespace

Result<> write_tar(const tree::Folder& folder, const Sink& sink) {
  return FolderWriter(sink).write(folder);
}

tree::Folder read_tar(const Source& source) {
  return [&source](const tree::FolderSink& take) { return FolderReader(source).read(take); };
}

}  // namespace hutch::archive
