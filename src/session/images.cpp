// A home's images.

#include "base/sys/text.hpp"
#include "session/home.hpp"
#include "storage/archive/tar.hpp"
#include "storage/images/draft.hpp"
#include "storage/images/import.hpp"
#include "storage/images/relay.hpp"

namespace hutch {
namespace {

Result<std::unique_ptr<images::Store>> images_of(const Host& host) {
  return std::make_unique<images::Store>(TRY(session::Home::open(host)).host());
}

std::vector<const char*> ids_of(const images::Record& record, const std::set<std::string>& known) {
  std::vector<const char*> ids;
  for (const LayerInfo& layer : record.layers) {
    if (!known.contains(layer.id)) ids.push_back(layer.id.c_str());
  }
  return ids;
}

/// A temporary session whose process crashed would still count as using its image.
Result<std::unique_ptr<images::Store>> images_to_change(const Host& host) {
  const session::Home home = TRY(session::Home::open(host));
  home.sweep(TRY(home.run()));
  return std::make_unique<images::Store>(home.host());
}

}  // namespace

Result<ImageInfo> Images::import_from(const Host& host, const std::string& name,
                                      const std::filesystem::path& source,
                                      const ImageProgress& progress) {
  const std::unique_ptr<images::Store> store = TRY(images_to_change(host));
  return images::with_progress(progress, [&](const ImageProgress& relayed) {
    return images::import_image(*store, name, source, relayed);
  });
}

Result<ImageInfo> Images::pull(const Host& host, const std::string& reference,
                               const std::string& name, const ImageProgress& progress) {
  const std::unique_ptr<images::Store> store = TRY(images_to_change(host));
  return images::with_progress(progress, [&](const ImageProgress& relayed) {
    return images::pull_image(*store, reference, name, relayed);
  });
}

Result<std::vector<ImageInfo>> Images::list(const Host& host) {
  const std::vector<images::Record> records = TRY(TRY(images_of(host))->list());
  return std::vector<ImageInfo>(records.begin(), records.end());
}

Result<ImageInfo> Images::show(const Host& host, const std::string& name) {
  return TRY(TRY(images_of(host))->find(name));
}

Result<> Images::remove(const Host& host, const std::string& name) {
  return TRY(images_to_change(host))->remove(name);
}

Result<std::set<std::string>> Images::layers(const Host& host) {
  return TRY(images_of(host))->layers();
}

Result<> Images::save(const Host& host, const std::string& name, int archive,
                      const std::set<std::string>& known) {
  const session::Home home = TRY(session::Home::open(host));
  images::Store store(home.host());
  const session::Scratch user = TRY(session::Scratch::make(home));
  const images::Record record = TRY(store.pin(name, user.dir()));
  const sys::Dir layers = TRY(sys::Dir::open(store.path_of_layer("")));
  const tree::Layering layering = TRY(store.method()).layering();
  return store.with_rights([&] {
    return archive::pack_layers(layers, ids_of(record, known), archive, record.to_text(), layering);
  });
}

Result<ImageInfo> Images::load(const Host& host, int archive) {
  const std::unique_ptr<images::Store> store = TRY(images_to_change(host));
  const std::unique_ptr<archive::Incoming> incoming = TRY(archive::Incoming::open(archive));
  const images::Record record = TRY(images::Record::parse(incoming->note()));
  const auto has_it = [&] {
    const Result<images::Record> found = store->find(record.name);
    return found && found->id == record.id;
  };
  if (has_it()) return record;
  const auto load_layers = [&]() -> Result<ImageInfo> {
    const std::unique_ptr<images::Draft> draft = TRY(images::Draft::begin(*store, record.name));
    const tree::Layering layering = TRY(store->method()).layering();
    TRY(store->with_rights([&] {
      return incoming->unpack(ids_of(record, {}), tree::Builder(draft->dir(), layering));
    }));
    for (const LayerInfo& layer : record.layers) {
      if (draft->open_layer(layer.id)) continue;
      return sys::fail(ErrorCode::NotFound, "neither the archive nor this home has the layer " +
                                                layer.id + " of " + sys::quoted(record.name));
    }
    return TRY(draft->publish(record));
  };
  // Another process may have loaded it, and begun to use it.
  Result<ImageInfo> loaded = load_layers();
  return loaded || !has_it() ? loaded : record;
}

}  // namespace hutch
