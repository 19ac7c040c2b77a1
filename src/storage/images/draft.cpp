#include "storage/images/draft.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/statfs.h>

#include <ctime>

#include "base/sys/claim.hpp"
#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"

namespace hutch::images {
namespace {

constexpr const char* kUnnamedLayer = "new-layer";

}  // namespace

Result<> check_can_hold_layers(const sys::Dir& home) {
  struct statfs filesystem {};
  TRY(sys::check(fstatfs(home.fd().get(), &filesystem), "examine", home.path()));
  if (filesystem.f_type != OVERLAYFS_SUPER_MAGIC && filesystem.f_type != NFS_SUPER_MAGIC) return {};
  return sys::fail(ErrorCode::HostNotReady,
                   home.path() + " is on overlayfs or NFS, which cannot hold an image's changes",
                   "Put HUTCH_HOME on ext4, XFS or Btrfs (in a container, on a volume).");
}

Result<std::unique_ptr<Draft>> Draft::begin(Store& store, const std::string& name) {
  TRY(check_name(name));
  const sys::Dir home = TRY(sys::Dir::open(store.host().home));
  TRY(check_can_hold_layers(home));
  TRY(home.make_dir_if_missing("images"));
  const sys::Dir images = TRY(home.open_dir("images"));
  for (const char* part : {"names", "layers", "drafts"}) TRY(images.make_dir_if_missing(part));
  if (images.status("method")) TRY(store.sweep_drafts());

  std::unique_ptr<Draft> draft(new Draft(store, name));
  const sys::Fd lock = TRY(store.lock_names(LOCK_EX));
  if (store.find(name)) TRY(store.check_unused(name));
  TRY(draft->settle_method(images));
  const sys::Dir drafts = TRY(images.open_dir("drafts"));
  draft->name_ = TRY(sys::claimed_name("draft"));
  TRY(drafts.make_dir(draft->name_));
  draft->dir_ = sys::Dir(TRY(sys::hold_claim(drafts, draft->name_)), drafts.path_of(draft->name_));
  return draft;
}

Result<> Draft::settle_method(const sys::Dir& images) {
  if (!tree::is_empty_dir(images, "layers") || !tree::is_empty_dir(images, "drafts")) return {};
  TRY(images.replace_file("method", TRY(Method::choose(store_.host())).to_text()));
  const std::scoped_lock lock(store_.mutex_);
  store_.method_.reset();
  store_.namespace_.close();
  return {};
}

Draft::~Draft() {
  const Result<sys::Dir> drafts = store_.open_part("drafts");
  if (drafts && dir_ && !drafts->remove_empty_dir(name_))
    (void)store_.with_rights([&] { return tree::remove(*drafts, name_); });
}

Result<sys::Dir> Draft::open_layer(const std::string& id) const {
  if (!is_layer_id(id))
    return sys::fail(ErrorCode::InvalidArchive, sys::quoted(id) + " is not a layer's ID");
  Result<sys::Dir> stored = sys::Dir::open(store_.path_of_layer(id));
  return stored || stored.error().system_error != ENOENT ? std::move(stored) : dir_.open_dir(id);
}

Result<std::optional<LayerInfo>> Draft::find_layer(const std::string& id) {
  for (const Record& record : store_.list().value_or(std::vector<Record>())) {
    const auto found = std::ranges::find(record.layers, id, &LayerInfo::id);
    if (found != record.layers.end() && access(store_.path_of_layer(id).c_str(), F_OK) == 0)
      return *found;
  }
  std::optional<LayerInfo> layer;
  TRY(store_.with_rights([&]() -> Result<> {
    const Result<sys::Dir> root = open_layer(id);
    if (!root) return root.error().system_error == ENOENT ? Result<>() : sys::Failure(root.error());
    layer = {id, TRY(tree::measure(*root)).bytes};
    return {};
  }));
  return layer;
}

Result<LayerInfo> Draft::add_layer(const Fill& fill) {
  const tree::Layering layering = TRY(store_.method()).layering();
  LayerInfo layer;
  TRY(store_.with_rights([&]() -> Result<> {
    TRY(tree::remove(dir_, kUnnamedLayer));
    const sys::Dir root = TRY(dir_.make_and_open_dir(kUnnamedLayer));
    layer.id = TRY(fill(root, layering));
    layer.bytes = TRY(tree::measure(root)).bytes;
    // Whoever mounts the overlay has to be able to look in.
    TRY(sys::check(fchown(root.fd().get(), layering.first.uid, layering.first.gid),
                   "write a layer"));
    TRY(sys::check(fchmod(root.fd().get(), 0755), "write a layer"));
    const Result<sys::Dir> known = open_layer(layer.id);
    if (known) return tree::remove(dir_, kUnnamedLayer);
    if (known.error().system_error != ENOENT) return sys::Failure(known.error());
    return sys::check(renameat(dir_.fd().get(), kUnnamedLayer, dir_.fd().get(), layer.id.c_str()),
                      "write a layer");
  }));
  return layer;
}

Result<Record> Draft::publish(Record record) {
  // The kernel refuses an overlay that has one directory twice. The higher one is all that shows.
  std::set<std::string> seen;
  std::ranges::reverse(record.layers);
  std::erase_if(record.layers,
                [&](const LayerInfo& layer) { return !seen.insert(layer.id).second; });
  std::ranges::reverse(record.layers);
  if (record.layers.size() > kMaxLayers) {
    return sys::fail(ErrorCode::TooLarge, "the image would have more than 160 layers",
                     "Build it with fewer steps, or commit from a session on an earlier template.");
  }
  record.name = image_;
  record.id = record.compute_id();
  if (record.created == 0) record.created = std::time(nullptr);
  const std::string text = record.to_text();
  if (text.size() > sys::kSmallFile)
    return sys::fail(ErrorCode::TooLarge, "the image's settings take more than 1MiB");
  TRY(sys::check(syncfs(dir_.fd().get()), "write", dir_.path()));

  const sys::Dir layers = TRY(store_.open_part("layers"));
  const sys::Fd lock = TRY(store_.lock_names(LOCK_EX));
  const Result<Record> old = store_.find(image_);
  if (old || old.error().code != ErrorCode::NotFound) TRY(store_.check_unused(image_));
  TRY(store_.with_rights([&]() -> Result<> {
    for (const LayerInfo& layer : record.layers) {
      if (layers.status(layer.id)) continue;
      TRY(sys::check(
          renameat(dir_.fd().get(), layer.id.c_str(), layers.fd().get(), layer.id.c_str()),
          "store the layer", layer.id));
    }
    return sys::check(fsync(layers.fd().get()), "write", layers.path());
  }));
  TRY(TRY(store_.open_part("names")).replace_file(file_name_of(image_), text));
  return record;
}

}  // namespace hutch::images
