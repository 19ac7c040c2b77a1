#include "storage/images/import.hpp"

#include <fcntl.h>

#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"
#include "storage/images/fittings.hpp"
#include "storage/images/layer_copy.hpp"
#include "storage/images/layer_tar.hpp"
#include "storage/images/manifest.hpp"
#include "storage/images/skopeo.hpp"

namespace hutch::images {
namespace {

/// Puts `context` before an error's message.
auto in_context(std::string context) {
  return [context = std::move(context)](Error error) {
    error.message.insert(0, context + ": ");
    return error;
  };
}

/// Fills a draft from one source.
class Importer {
 public:
  Importer(Draft& draft, const ImageProgress& progress) : draft_(draft), intake_(progress) {}

  Result<Record> read_file(const Blob& file) {
    if (const std::optional<Bundle> bundle = file.size ? bundle_in_tar(file.file) : std::nullopt) {
      if (const auto manifest = TRY(read_manifest(*bundle, intake_)))
        return read_layers(*bundle, *manifest);
    }
    // A pipe or a compressed file shows what it holds only once it has been unpacked.
    intake_.begin("unpacking the archive", file.size.value_or(0));
    const LayerInfo layer =
        TRY(draft_.add_layer([&](const sys::Dir& root, const tree::Layering& layering) {
          return unpack_layer(stream_of(file, intake_), TarEnd::Required, root, layering, intake_);
        }));
    const sys::Dir unpacked = TRY(draft_.open_layer(layer.id));
    const Bundle bundle = bundle_in_directory(draft_.store(), unpacked);
    const std::optional<Manifest> manifest = TRY(read_manifest(bundle, intake_));
    intake_.reset_totals();
    return manifest ? read_layers(bundle, *manifest) : as_whole_root(layer);
  }

  Result<Record> read_directory(const sys::Dir& source) {
    const Bundle bundle = bundle_in_directory(draft_.store(), source);
    if (const auto manifest = TRY(read_manifest(bundle, intake_)))
      return read_layers(bundle, *manifest);
    if (sys::is_within(draft_.dir().path(), TRY(sys::real_path(source.path())))) {
      return sys::fail(ErrorCode::InvalidArgument, "it contains HUTCH_HOME",
                       "Import a tar of it that leaves HUTCH_HOME out.");
    }
    if (tree::is_empty_dir(source, ".")) return bad_image("it is empty");
    intake_.begin("copying the directory");
    return as_whole_root(
        TRY(draft_.add_layer([&](const sys::Dir& root, const tree::Layering& layering) {
          return copy_into_layer(source, root, layering, intake_);
        })));
  }

  Result<Record> pull(const Reference& reference) {
    return read_directory(TRY(download(reference, draft_.dir(), intake_)));
  }

  Result<Record> publish(Record record, std::string source) {
    record.source = std::move(source);
    TRY(add_fittings(draft_, record));
    intake_.begin("storing the image");
    TRY(intake_.advance());
    return draft_.publish(std::move(record));
  }

 private:
  /// Refuses the usual mistake, which is to give the folder above the one that was meant.
  Result<Record> as_whole_root(const LayerInfo& layer) {
    TRY(draft_.store().with_rights([&]() -> Result<> {
      const sys::Dir root = TRY(draft_.open_layer(layer.id));
      if (root.status("bin") || root.status("usr") || root.status("etc")) return {};
      return root.for_each_entry([&](std::string_view name, unsigned char) -> Result<> {
        const Result<sys::Dir> inner = root.open_dir(std::string(name));
        if (!inner || !(inner->status("oci-layout") || inner->status("repositories") ||
                        (inner->status("bin") && inner->status("etc")))) {
          return {};
        }
        return bad_image("the image is not at its top, but in the folder " + sys::quoted(name),
                         "Import that folder, or a tar made with `tar -C FOLDER -cf FILE .`");
      });
    }));
    Record record;
    record.layers = {layer};
    return record;
  }

  Result<Record> read_layers(const Bundle& bundle, const Manifest& manifest) {
    // What is missing or too large is refused before any work is done.
    std::uint64_t bytes = 0;
    for (const Manifest::Layer& layer : manifest.layers) {
      TRY(intake_.check_room(layer.blob.size.value_or(0)));
      bytes += std::min(*TRY(layer.blob.open(bundle)).size, kMaxImageBytes + 1);
    }
    TRY(intake_.check_room(bytes));

    Record record = manifest.settings;
    std::size_t number = 0;
    for (const Manifest::Layer& layer : manifest.layers) {
      const std::string label =
          "layer " + std::to_string(++number) + " of " + std::to_string(manifest.layers.size());
      const LayerInfo added = TRY(read_layer(bundle, layer, label).map_error(in_context(label)));
      if (TRY(hides_all_beneath(added))) record.layers.clear();
      record.layers.push_back(added);
    }
    return record;
  }

  // A layer that the store has is checked too. Otherwise an image could get at any stored layer,
  // such as a template's, by giving no more than its ID.
  Result<LayerInfo> read_layer(const Bundle& bundle, const Manifest::Layer& layer,
                               const std::string& label) {
    const Blob blob = TRY(layer.blob.open(bundle));
    if (!layer.blob.digest.empty()) {
      intake_.begin("verifying " + label, *blob.size);
      TRY(layer.blob.check_digest(TRY(HashedStream(stream_of(blob, intake_)).finish())));
    }
    const auto check_id = [&](const std::string& id) -> Result<std::string> {
      if (id == layer.id) return id;
      return bad_image("its content does not match the digest (diff_id) in the configuration");
    };
    if (const std::optional<LayerInfo> known = TRY(draft_.find_layer(layer.id))) {
      intake_.begin("reusing " + label, *blob.size);
      if (layer.blob.digest != layer.id)
        TRY(identify_layer(stream_of(blob, intake_), intake_).and_then(check_id));
      return *known;
    }
    intake_.begin("unpacking " + label, *blob.size);
    return draft_.add_layer([&](const sys::Dir& root, const tree::Layering& layering) {
      return unpack_layer(stream_of(blob, intake_), TarEnd::Optional, root, layering, intake_)
          .and_then(check_id);
    });
  }

  /// An overlay takes no notice of a layer's root being opaque.
  Result<bool> hides_all_beneath(const LayerInfo& layer) {
    const tree::Layering layering = TRY(draft_.store().method()).layering();
    return TRY(layering.read(TRY(draft_.open_layer(layer.id)), ".")).contains(tree::kOpaque);
  }

  Draft& draft_;
  Intake intake_;
};

Result<Record> import_path(Store& store, const std::string& name,
                           const std::filesystem::path& source, const ImageProgress& progress) {
  // Standard input cannot be opened again if it is a socket, or another user's pipe.
  Blob file{TRY(source == "/dev/stdin" ? sys::Fd::adopt(fcntl(0, F_DUPFD_CLOEXEC, 3), "open it")
                                       : sys::Fd::open(source, O_RDONLY | O_NONBLOCK | O_NOCTTY))};
  const struct stat status = TRY(file.file.status());
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
    return sys::fail(ErrorCode::InvalidArgument, "it is a terminal or another device");
  if (S_ISREG(status.st_mode)) file.size = status.st_size;

  const std::unique_ptr<Draft> draft = TRY(Draft::begin(store, name));
  Importer importer(*draft, progress);
  Record record =
      TRY(S_ISDIR(status.st_mode) ? importer.read_directory({std::move(file.file), source})
                                  : importer.read_file(file));
  std::error_code ignored;
  return importer.publish(std::move(record),
                          std::filesystem::absolute(source, ignored).lexically_normal());
}

Result<Record> pull_reference(Store& store, const std::string& text, const std::string& name,
                              const ImageProgress& progress) {
  const Reference reference = TRY(Reference::parse(text));
  if (name.empty() && !check_name(reference.rest)) {
    return sys::fail(ErrorCode::InvalidArgument, "the reference cannot be the image's name",
                     "Give a name after it.");
  }
  const std::unique_ptr<Draft> draft =
      TRY(Draft::begin(store, name.empty() ? reference.rest : name));
  Importer importer(*draft, progress);
  return importer.publish(TRY(importer.pull(reference)), reference.transport + reference.rest);
}

}  // namespace

Result<Record> import_image(Store& store, const std::string& name,
                            const std::filesystem::path& source, const ImageProgress& progress) {
  return import_path(store, name, source, progress)
      .map_error(in_context("cannot import " + sys::quoted(source.string())));
}

Result<Record> pull_image(Store& store, const std::string& reference, const std::string& name,
                          const ImageProgress& progress) {
  return pull_reference(store, reference, name, progress)
      .map_error(in_context("cannot pull " + sys::quoted(reference)));
}

}  // namespace hutch::images
