#include "session/base_image.hpp"

#include <fcntl.h>

#include "base/tree/builder.hpp"
#include "base/tree/copy.hpp"

namespace hutch::session {
namespace {

Result<> link_uploads(const sys::Dir& from, const sys::Dir& to, const tree::Layering& layering) {
  tree::Builder builder(to, layering);
  TRY(tree::walk(from, {[&](const tree::Entry& entry) -> Result<bool> {
                   if (entry.depth == 0 && entry.name != "uploads") return false;
                   if (S_ISDIR(entry.status.st_mode)) {
                     TRY(builder.add({entry.path, entry.status.st_mode, entry.status.st_mtim}, {}));
                   } else {
                     TRY(builder.add_link(entry.path, entry.parent));
                   }
                   return true;
                 }}));
  return builder.finish();
}

}  // namespace

Result<BaseImage> BaseImage::pin(const Host& host, const std::string& name,
                                 const sys::Dir& session) {
  BaseImage image{std::make_shared<images::Store>(host)};
  image.record = TRY(image.store->pin(name, session));
  image.method = TRY(image.store->method());
  return image;
}

Result<BaseImage> BaseImage::of(const Host& host, const sys::Dir& session) {
  BaseImage image{std::make_shared<images::Store>(host)};
  image.record = TRY(images::Record::parse(TRY(session.read(images::kPin))));
  image.method = TRY(image.store->method());
  return image;
}

std::optional<isolation::ImageSettings> BaseImage::settings() const {
  if (!record.has_system) return std::nullopt;
  return isolation::ImageSettings{record.environment, record.working_directory, record.user,
                                  record.home, method.ids.has_range};
}

std::vector<std::string> BaseImage::layer_paths() const {
  std::vector<std::string> paths;
  paths.reserve(record.layers.size());
  for (const LayerInfo& layer : record.layers) paths.push_back(store->path_of_layer(layer.id));
  std::ranges::reverse(paths);
  return paths;
}

Result<> BaseImage::bring_uploads(const sys::Dir& volume) const {
  if (!record.is_template) return {};
  const sys::Dir layer = TRY(sys::Dir::open(store->path_of_layer(record.layers.back().id)));
  const Result<sys::Dir> own = layer.open_dir(kTemplateFiles);
  if (!own) return own.error().system_error == ENOENT ? Result<>() : sys::Failure(own.error());
  return store->with_rights([&]() -> Result<> {
    // No link can lead into a volume that has a hard cap.
    if (link_uploads(*own, volume, method.layering())) return {};
    TRY(tree::remove(volume, "uploads"));
    TRY(tree::copy_layers(*own, std::array{"uploads"}, volume, method.layering()));
    return {};
  });
}

}  // namespace hutch::session
