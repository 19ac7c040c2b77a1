#include "storage/images/layer_tar.hpp"

#include "base/sys/text.hpp"
#include "storage/images/layer_writer.hpp"

namespace hutch::images {
namespace {

constexpr std::string_view kWhiteoutPrefix = ".wh.";
constexpr std::string_view kOpaqueName = ".wh..wh..opq";
constexpr std::size_t kTarBlock = 512;

Result<HashedStream> plain_tar_of(Stream stream, Intake& intake) {
  Stream plain = TRY(decompress(std::move(stream)));
  return HashedStream([plain = std::move(plain), &intake]() -> Result<std::string_view> {
    const std::string_view piece = TRY(plain());
    TRY(intake.count_bytes(piece.size()));
    return piece;
  });
}

/// As tar does, this takes an absolute path to start at the root of what is unpacked.
Result<std::string> path_in_layer(const char* given) {
  const std::string_view text = given != nullptr ? given : "";
  std::vector<std::string_view> names = sys::split(text, "/");
  std::erase(names, ".");
  if (sys::contains(names, "..")) return bad_image("the path " + sys::quoted(text) + " has '..'");
  std::string path = sys::join(names, "/");
  if (path.size() <= kMaxImagePath) return path;
  return sys::fail(ErrorCode::TooLarge,
                   "the path " + sys::quoted(text) + " is longer than 4095 bytes");
}

Result<tree::Item> item_of_entry(archive_entry* entry, std::string_view path) {
  const auto id = [](la_int64_t number) {
    return number < 0 || number > UINT32_MAX ? UINT32_MAX : static_cast<std::uint32_t>(number);
  };
  tree::Item item{.path = path,
                  .mode = archive_entry_mode(entry),
                  .modified = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)},
                  .size = archive_entry_size(entry),
                  .owner = {id(archive_entry_uid(entry)), id(archive_entry_gid(entry))}};
  if (const char* target = archive_entry_hardlink(entry)) {
    item.mode = S_IFREG;
    item.link = TRY(path_in_layer(target));
    if (item.link.empty()) return bad_image(sys::quoted(path) + " is a hard link to the root");
  } else if (const char* text = archive_entry_symlink(entry); text && S_ISLNK(item.mode)) {
    item.link = text;
  }
  const char* name = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
    item.attributes[name] = size == 0 ? "" : std::string(static_cast<const char*>(value), size);
  return item;
}

class TarUnpacker {
 public:
  TarUnpacker(HashedStream& tar, LayerWriter& writer, Intake& intake)
      : tar_(tar), writer_(writer), intake_(intake), reader_([this] { return next_padded(); }) {}

  Result<> unpack(TarEnd end) {
    archive_read_support_format_tar(reader_.get());
    archive_read_support_format_empty(reader_.get());
    TRY(reader_.open("it is not a tar, either plain or compressed with gzip, zstd or xz"));
    bool is_empty = true;
    while (archive_entry* entry = TRY(reader_.next_entry())) {
      is_empty = false;
      if (is_padded_) return bad_image("it is cut short");
      TRY(take(entry));
    }
    if (end == TarEnd::Optional) return {};
    if (is_empty) return bad_image("it is empty");
    if (archive_filter_bytes(reader_.get(), 0) == archive_read_header_position(reader_.get()))
      return bad_image("it is cut short");
    return {};
  }

 private:
  /// `umoci insert` does not even fill the last file's block.
  Result<std::string_view> next_padded() {
    static constexpr std::array<char, kTarBlock> kZeros{};
    std::string_view piece = TRY(tar_.next());
    if (piece.empty() && size_ > kTarBlock && size_ % kTarBlock != 0) {
      piece = {kZeros.data(), kTarBlock - size_ % kTarBlock};
      is_padded_ = true;
    }
    size_ += piece.size();
    return piece;
  }

  Result<> take(archive_entry* entry) {
    const std::string path = TRY(path_in_layer(archive_entry_pathname(entry)));
    const std::string name = sys::name_of(path);
    const std::string parent = path.substr(0, path.size() - name.size());
    // AUFS kept its own records in directories with such names.
    if (("/" + parent).find("/.wh.") != std::string::npos) return intake_.count_entry();
    if (name == kOpaqueName)
      return writer_.hide(parent.substr(0, parent.empty() ? 0 : parent.size() - 1), true);
    if (name.starts_with(kWhiteoutPrefix)) {
      const std::string hidden = name.substr(kWhiteoutPrefix.size());
      if (hidden.empty() || hidden == "." || hidden == "..")
        return bad_image("the whiteout " + sys::quoted(path) + " names no file");
      if (hidden.starts_with(kWhiteoutPrefix)) return intake_.count_entry();
      return writer_.hide(parent + hidden, false);
    }
    const tree::Item item = TRY(item_of_entry(entry, path));
    TRY(intake_.check_room(item.size));
    return writer_.add(item, [&](const sys::Fd& file) { return fill(file, item); });
  }

  Result<> fill(const sys::Fd& file, const tree::Item& item) {
    constexpr std::uint64_t kDiskBlock = 4096;
    for (la_int64_t offset = 0, end = 0;;) {
      const std::string_view piece = TRY(reader_.next_piece(offset));
      if (piece.empty()) return {};
      if (is_padded_) return bad_image("it is cut short");
      if (offset < end || offset > item.size - static_cast<off_t>(piece.size()))
        return bad_image("the sparse file " + sys::quoted(item.path) + " is damaged");
      // A part of a sparse file takes a block on disk, however small it is in the tar.
      if (offset != end) TRY(intake_.count_bytes(kDiskBlock));
      TRY(write_piece(file, offset, piece));
      end = offset + static_cast<off_t>(piece.size());
    }
  }

  HashedStream& tar_;
  LayerWriter& writer_;
  Intake& intake_;
  ArchiveReader reader_;
  std::uint64_t size_ = 0;
  bool is_padded_ = false;
};

}  // namespace

Result<std::string> unpack_layer(Stream stream, TarEnd end, const sys::Dir& root,
                                 const tree::Layering& layering, Intake& intake) {
  HashedStream tar = TRY(plain_tar_of(std::move(stream), intake));
  LayerWriter writer(root, layering, intake);
  TRY(TarUnpacker(tar, writer, intake).unpack(end));
  TRY(writer.finish());
  return tar.finish();
}

Result<std::string> identify_layer(Stream stream, Intake& intake) {
  return TRY(plain_tar_of(std::move(stream), intake)).finish();
}

}  // namespace hutch::images
