// Making a template from a session's files.

#include <sys/file.h>

#include "base/sys/random.hpp"
#include "session/history.hpp"
#include "session/state.hpp"
#include "storage/images/draft.hpp"

namespace hutch {
namespace {

/// Turns a copy of a volume's parts, which is in `layer`, into a tree as commands see it.
class LayerArranger {
 public:
  LayerArranger(const sys::Dir& layer, const sys::Dir& parts, sys::Owner owner)
      : layer_(layer), parts_(parts), owner_(owner) {}

  Result<> arrange(bool has_image) const {
    if (has_image) {
      const sys::Dir upper = TRY(parts_.open_dir(session::kUpper));
      for (const sys::Dir::Entry& entry : TRY(upper.entries())) {
        if (entry.name != session::kTemplateFiles) TRY(move(upper, entry.name, layer_, entry.name));
      }
    } else {
      TRY(move(parts_, "workspace", layer_, "workspace"));
      TRY(move(parts_, "home", TRY(add_directory("home")), "agent"));
      TRY(move(parts_, "tmp", TRY(add_directory("var")), "tmp"));
    }
    if (tree::is_empty_dir(parts_, "uploads")) return {};
    return move(parts_, "uploads", TRY(add_directory(session::kTemplateFiles)), "uploads");
  }

 private:
  static Result<> move(const sys::Dir& from, const std::string& name, const sys::Dir& to,
                       const std::string& new_name) {
    return sys::check(renameat(from.fd().get(), name.c_str(), to.fd().get(), new_name.c_str()),
                      "store", name);
  }

  Result<sys::Dir> add_directory(const std::string& name) const {
    sys::Dir dir = TRY(layer_.make_and_open_dir(name));
    TRY(sys::check(fchown(dir.fd().get(), owner_.uid, owner_.gid), "store", name));
    TRY(sys::check(fchmod(dir.fd().get(), 0755), "store", name));
    return dir;
  }

  const sys::Dir& layer_;
  const sys::Dir& parts_;
  sys::Owner owner_;
};

Result<ImageInfo> commit_files(session::Store& store, const std::string& name) {
  const disk::Volume volume = TRY(store.volume());
  const Limits limits = TRY(store.rules())->policy().limits;
  const tree::Bounds bounds = TRY(session::bounds_for_live(store, limits, volume.root()));
  // A temporary session whose process crashed would still count as using the name.
  store.home().sweep(TRY(store.home().run()));
  images::Store all(store.home().host());
  const std::unique_ptr<images::Draft> draft = TRY(images::Draft::begin(all, name));

  images::Record record = store.image() ? store.image()->record : images::Record();
  record.has_system = store.image() && record.has_system;
  record.is_template = true;
  record.source = store.id();
  record.created = 0;
  const auto fill = [&](const sys::Dir& layer,
                        const tree::Layering& layering) -> Result<std::string> {
    const sys::Dir parts = TRY(draft->dir().make_and_open_dir("parts"));
    TRY(session::copy_parts(store, volume.root(), parts, layering.first, bounds));
    TRY(LayerArranger(layer, parts, layering.first).arrange(store.image().has_value()));
    std::string chance;
    for (int part = 0; part < 4; ++part) chance += TRY(sys::random_name());
    return images::sha256_of(chance);
  };
  record.layers.push_back(TRY(draft->add_layer(fill)));
  TRY(store.record(audit::SessionEvent{audit::SessionEvent::Action::Commit, name}));
  return TRY(draft->publish(std::move(record)));
}

}  // namespace

Result<ImageInfo> Session::commit(const std::string& name) {
  session::Store& store = state_->store();
  ImageInfo made;
  TRY(session::with_files_locked(store, LOCK_SH, [&]() -> Result<> {
    made = TRY(commit_files(store, name));
    return {};
  }));
  return made;
}

}  // namespace hutch
