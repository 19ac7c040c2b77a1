#include "session/base_image.hpp"

#include <fcntl.h>

#include "base/sys/accounts.hpp"
#include "base/sys/text.hpp"
#include "base/sys/transient.hpp"
#include "base/tree/builder.hpp"
#include "base/tree/copy.hpp"
#include "base/tree/cursor.hpp"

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

/// The highest layer's that has one.
Result<std::string> read_passwd(const BaseImage& image) {
  std::string text;
  TRY(image.store->with_rights([&]() -> Result<> {
    for (const std::string& layer : image.layer_paths()) {
      const Result<sys::Fd> file =
          TRY(sys::Dir::open(layer)).open_dir("etc").and_then([](const sys::Dir& etc) {
            return tree::open_regular(etc, "passwd");
          });
      if (!file && sys::is_transient(file.error())) return sys::Failure(file.error());
      if (!file) continue;
      text = TRY(sys::read_all(file->get(), "the image's /etc/passwd", 16 << 20));
      break;
    }
    return {};
  }));
  return text;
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

Result<std::optional<isolation::ImageSettings>> BaseImage::settings(
    const std::string& account) const {
  if (!record.has_system) return std::nullopt;
  isolation::ImageSettings settings{record.environment, record.working_directory, record.user,
                                    record.home,        method.ids.has_range,     record.owner};
  if (account.empty() || !settings.has_users || record.owner.uid != 0) return settings;
  const Result<sys::Account> found = sys::Account::find(account, TRY(read_passwd(*this)), {});
  if (!found) return settings;
  settings.user = account;
  settings.owner = found->owner;
  settings.home = sys::normalise(found->home);
  settings.environment.erase("HOME");
  return settings;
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
