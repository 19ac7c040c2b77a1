#include "host/outside.hpp"

#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"
#include "session/home.hpp"
#include "storage/images/store.hpp"

namespace hutch::host {
namespace {

using Look = std::function<void(const std::string& path, const struct stat&)>;

/// Looks at everything in the image's layers and in `others`, whichever of its users owns it.
Result<> look_at_files(Host host, const ImageInfo& image, std::vector<std::string> others,
                       const Look& look) {
  host.home = TRY(session::Home::open(host)).path();
  images::Store store(host);
  for (const LayerInfo& layer : image.layers) others.push_back(store.path_of_layer(layer.id));
  return store.with_rights([&]() -> Result<> {
    for (const std::string& path : others) {
      const sys::Dir top = TRY(sys::Dir::open(path));
      look(path, TRY(top.fd().status()));
      const auto visit = [&](const tree::Entry& entry) -> Result<bool> {
        look(top.path_of(entry.path), entry.status);
        return true;
      };
      TRY(tree::walk(top, {.visit = visit}));
    }
    return {};
  });
}

}  // namespace

Result<std::size_t> fingerprint_layers(const Host& host, const ImageInfo& image) {
  std::size_t sum = 0;
  // No call can set a file's change time, and every change to the file moves it.
  TRY(look_at_files(host, image, {}, [&](const std::string& path, const struct stat& status) {
    sum += std::hash<std::string>()(path + " " + std::to_string(status.st_ctim.tv_sec) + "." +
                                    std::to_string(status.st_ctim.tv_nsec));
  }));
  return sum;
}

Result<std::string> find_set_id_file(const Host& host, const ImageInfo& image,
                                     const std::string& session, const std::string& canary) {
  std::string found;
  bool saw_canary = false;
  TRY(look_at_files(host, image, {session}, [&](const std::string& path, const struct stat& file) {
    saw_canary |= sys::name_of(path) == canary;
    if (S_ISREG(file.st_mode) && (file.st_mode & (S_ISUID | S_ISGID)) != 0)
      found = sys::printable(path);
  }));
  if (saw_canary) return found;
  return sys::fail(ErrorCode::HostNotReady, "the probe's file is not in " + session);
}

}  // namespace hutch::host
