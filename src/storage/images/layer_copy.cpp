#include "storage/images/layer_copy.hpp"

#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"
#include "storage/archive/digest.hpp"
#include "storage/images/layer_writer.hpp"
#include "storage/images/stream.hpp"

namespace hutch::images {
namespace {

class TreeCopier {
 public:
  TreeCopier(const struct stat& top, LayerWriter& writer, Intake& intake)
      : top_{top.st_uid, top.st_gid}, writer_(writer), intake_(intake) {}

  Result<> copy(const tree::Entry& entry) {
    if (entry.path.size() > kMaxImagePath)
      return sys::fail(ErrorCode::TooLarge, "the path is longer than 4095 bytes");
    const struct stat& status = entry.status;
    tree::Item item{.path = entry.path,
                    .mode = status.st_mode,
                    .modified = status.st_mtim,
                    .owner = {status.st_uid == top_.uid ? 0 : status.st_uid,
                              status.st_gid == top_.gid ? 0 : status.st_gid}};
    Blob content;
    if (S_ISLNK(item.mode)) item.link = TRY(entry.parent.read_link(entry.name));
    if (S_ISREG(item.mode) && status.st_nlink > 1) {
      const auto [first, is_new] = linked_.try_emplace({status.st_dev, status.st_ino}, entry.path);
      if (!is_new) item.link = first->second;
    }
    if (S_ISREG(item.mode) && item.link.empty()) {
      content.file = TRY(tree::open_regular(entry.parent, entry.name));
      item.size = TRY(content.file.status()).st_size;
      TRY(intake_.check_room(status.st_blocks * 512));
    }
    if (S_ISDIR(item.mode) || content.file)
      item.attributes = TRY(tree::Layering().read(entry.parent, entry.name));
    digest_.add(item);
    return writer_.add(item, [&](const sys::Fd& file) { return fill(file, content, item.size); });
  }

  std::string finish() { return std::string(sys::trim(digest_.finish())); }

 private:
  Result<> fill(const sys::Fd& file, Blob& content, off_t size) {
    for (const tree::Extent& extent : tree::extents_of(content.file, size)) {
      content.start = extent.start;
      content.size = extent.size;
      const Stream stream = stream_of(content, intake_);
      for (off_t at = extent.start; at < extent.start + extent.size;) {
        const std::string_view piece = TRY(stream());
        TRY(intake_.count_bytes(piece.size()));
        digest_.add(at, piece);
        TRY(write_piece(file, at, piece));
        at += static_cast<off_t>(piece.size());
      }
    }
    return {};
  }

  sys::Owner top_;
  LayerWriter& writer_;
  Intake& intake_;
  archive::Digest digest_{archive::kLayersFormat};
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
};

}  // namespace

Result<std::string> copy_into_layer(const sys::Dir& source, const sys::Dir& root,
                                    const tree::Layering& layering, Intake& intake) {
  LayerWriter writer(root, layering, intake);
  TreeCopier copier(TRY(source.fd().status()), writer, intake);
  TRY(tree::walk(source, {[&](const tree::Entry& entry) -> Result<bool> {
                   Result<> copied = copier.copy(entry);
                   if (!copied && copied.error().system_error != EINTR)
                     copied.error().message.insert(0, sys::quoted(entry.path) + ": ");
                   return copied.map([] { return true; });
                 }}));
  TRY(writer.finish());
  return copier.finish();
}

}  // namespace hutch::images
