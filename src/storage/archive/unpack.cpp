#include <unistd.h>

#include "base/sys/text.hpp"
#include "base/tree/builder.hpp"
#include "storage/archive/digest.hpp"
#include "storage/archive/format.hpp"
#include "storage/archive/tar.hpp"

namespace hutch::archive {
namespace {

sys::Failure damaged(const std::string& why) {
  return sys::fail(ErrorCode::InvalidArchive, "the archive is not a whole hutch export: " + why,
                   "Import a file just as `hutch session export` wrote it, uncompressed.");
}

class Unpacker final : public Incoming {
 public:
  Result<> read_start(int input) {
    archive_read_support_format_tar(handle_.get());
    TRY(check(archive_read_open_fd(handle_.get(), input, 64 << 10)));
    format_ = TRY(read_format());
    digest_ = Digest(format_);
    if (format_ != kLayersFormat) return {};
    const tree::Item item = TRY(next());
    if (item.path != kNoteMember || item.size <= 0 || item.size > off_t{sys::kSmallFile})
      return damaged("it does not say what its layers are");
    note_ = TRY(read_note(item.size));
    digest_.add_note(note_);
    return {};
  }

  [[nodiscard]] const std::string& note() const override { return note_; }

  Result<> unpack(std::span<const char* const> tops, tree::Builder builder) override {
    for (tree::Item item = TRY(next()); item.path != kDigestMember; item = TRY(next())) {
      const std::string_view top = item.path.substr(0, item.path.find('/'));
      if (!sys::contains(tops, top) || (top == item.path && !S_ISDIR(item.mode))) {
        return damaged("it has the member " + sys::quoted(item.path));
      }
      digest_.add(item);
      const Result<> added = builder.check_place(item).and_then([&] {
        return builder.add(item, [&](const sys::Fd& file) { return fill(file, item.size); });
      });
      if (!added && added.error().code == ErrorCode::NoSpace) return added;
      if (!added) return added.error().hint.empty() ? damaged(added.error().message) : added;
    }
    if (TRY(read_note()) != digest_.finish()) return damaged("its checksum does not match");
    archive_entry* extra = nullptr;
    if (format_ > 1 && archive_read_next_header(handle_.get(), &extra) != ARCHIVE_EOF)
      return damaged("it does not end after its checksum");
    return builder.finish();
  }

 private:
  Result<int> read_format() {
    if (TRY(next()).path != kVersionMember) return damaged("it has no version");
    const std::string version = TRY(read_note());
    for (int format = 1; format <= kLayersFormat; ++format) {
      if (version == std::to_string(format) + "\n") return format;
    }
    return sys::fail(ErrorCode::InvalidArchive,
                     "the archive has format " + sys::quoted(sys::trim(version)),
                     "Import it with the release of hutch that made it, or a later one.");
  }

  Result<> check(long status) const {
    if (status == ARCHIVE_OK || status == ARCHIVE_WARN) return {};
    return damaged(status == ARCHIVE_EOF ? "it ends early" : reason(handle_));
  }

  /// The item's path is valid until the next call.
  Result<tree::Item> next() {
    archive_entry* entry = nullptr;
    TRY(check(archive_read_next_header(handle_.get(), &entry)));
    const auto text = [](const char* maybe) {
      return std::string_view(maybe != nullptr ? maybe : "");
    };
    tree::Item item{text(archive_entry_pathname(entry)),
                    archive_entry_mode(entry),
                    {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)},
                    archive_entry_size(entry),
                    std::string(text(archive_entry_hardlink(entry)))};
    if (!item.link.empty()) item.mode = S_IFREG | (item.mode & ~S_IFMT);
    if (S_ISLNK(item.mode)) item.link = text(archive_entry_symlink(entry));
    if (S_ISDIR(item.mode) && item.path.ends_with('/')) item.path.remove_suffix(1);
    if (item.path.size() > kMaxPath) return damaged("a path is longer than 64KiB");
    if (format_ == kLayersFormat) read_layering(entry, item);
    const bool is_whiteout =
        format_ == kLayersFormat && S_ISCHR(item.mode) && archive_entry_rdev(entry) == 0;
    if (!is_whiteout && !sys::contains(std::array<mode_t, 4>{S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO},
                                       item.mode & S_IFMT)) {
      return damaged(sys::quoted(item.path) + " is a device");
    }
    return item;
  }

  static void read_layering(archive_entry* entry, tree::Item& item) {
    item.owner = {static_cast<uid_t>(archive_entry_uid(entry)),
                  static_cast<gid_t>(archive_entry_gid(entry))};
    const char* name = nullptr;
    const void* value = nullptr;
    std::size_t size = 0;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
      item.attributes[name] = size == 0 ? "" : std::string(static_cast<const char*>(value), size);
  }

  Result<std::string> read_note(std::size_t most = 100) {
    std::string text(most, '\0');
    const ssize_t size = archive_read_data(handle_.get(), text.data(), text.size());
    if (size < 0) return damaged(reason(handle_));
    text.resize(size);
    return text;
  }

  Result<> fill(const sys::Fd& file, off_t size) {
    const void* block = nullptr;
    std::size_t count = 0;
    la_int64_t at = 0;
    int status = ARCHIVE_OK;
    while ((status = archive_read_data_block(handle_.get(), &block, &count, &at)) != ARCHIVE_EOF) {
      TRY(check(status));
      const std::string_view bytes(static_cast<const char*>(block), count);
      digest_.add(at, bytes);
      TRY(sys::check(lseek(file.get(), at, SEEK_SET), "write a file"));
      TRY(sys::write_all(file.get(), bytes, "a file"));
    }
    return sys::check(ftruncate(file.get(), size), "write a file");
  }

  Handle handle_{archive_read_new(), archive_read_free};
  int format_ = 0;
  std::string note_;
  Digest digest_{kFormat};
};

}  // namespace

Result<std::unique_ptr<Incoming>> Incoming::open(int input) {
  auto unpacker = std::make_unique<Unpacker>();
  TRY(unpacker->read_start(input));
  return unpacker;
}

Result<> unpack(int input, std::span<const char* const> tops, const sys::Dir& root,
                sys::Owner owner) {
  const std::unique_ptr<Incoming> incoming = TRY(Incoming::open(input));
  if (!incoming->note().empty()) return damaged("it holds layers");
  return incoming->unpack(tops, tree::Builder(root, owner));
}

}  // namespace hutch::archive
