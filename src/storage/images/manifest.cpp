#include "storage/images/manifest.hpp"

#include <deque>

#include <nlohmann/json.hpp>

#include "base/sys/text.hpp"

namespace hutch::images {
namespace {

/// Copying one recurses as deep as it is nested, so none is ever copied.
using Document = nlohmann::json;

#ifdef __aarch64__
constexpr std::string_view kOwnPlatform = "linux/arm64";
#else
constexpr std::string_view kOwnPlatform = "linux/amd64";
#endif

constexpr std::string_view kDigestPrefix = "sha256:";

/// Null if there is none.
const Document& member_of(const Document& object, const char* key) {
  static const Document null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

Result<std::string> as_text(const Document& value, std::string_view what) {
  if (value.is_null()) return "";
  const auto* text = value.get_ptr<const std::string*>();
  if (text != nullptr && text->find('\0') == std::string::npos) return *text;
  return bad_image("its " + std::string(what) + " is not plain text");
}

Result<std::string> text_in(const Document& object, const char* key) {
  return as_text(member_of(object, key), sys::quoted(key));
}

/// Null counts as an empty list.
Result<std::span<const Document>> list_in(const Document& object, const char* key) {
  const Document& value = member_of(object, key);
  if (value.is_null()) return std::span<const Document>();
  if (!value.is_array()) return bad_image("its " + sys::quoted(key) + " is not a list");
  return std::span(value.get_ref<const Document::array_t&>());
}

Result<std::string> digits_of_digest(const Document& value) {
  const std::string digest = TRY(as_text(value, "digest"));
  if (digest.starts_with(kDigestPrefix) && is_layer_id(digest.substr(kDigestPrefix.size())))
    return digest.substr(kDigestPrefix.size());
  return bad_image(sys::quoted(digest) + " is not a SHA-256 digest");
}

/// As in "linux/arm/v7", but with no variant if every such processor has it. What `object` leaves
/// out is taken to be this machine's.
Result<std::string> platform_in(const Document& object) {
  const std::string os = TRY(text_in(object, "os"));
  const std::string architecture = TRY(text_in(object, "architecture"));
  const std::string variant = TRY(text_in(object, "variant"));
  return (os.empty() ? "linux" : os) + "/" +
         (architecture.empty() ? sys::name_of(kOwnPlatform) : architecture) +
         (variant.empty() || variant == "v1" || variant == "v8" ? "" : "/" + variant);
}

std::string some_of(const std::set<std::string>& names) {
  constexpr std::size_t kMost = 8;
  std::vector<std::string> shown;
  for (const std::string& name : names) {
    if (shown.size() < kMost) shown.push_back(sys::quoted(name));
  }
  return sys::join(shown, ", ") + (names.size() > kMost ? " and more" : "");
}

Result<Record> settings_in(const Document& config) {
  Record record;
  record.user = TRY(text_in(config, "User"));
  const std::string directory = TRY(text_in(config, "WorkingDir"));
  if (directory.size() > kMaxImagePath) return bad_image("its working directory is too long");
  if (!directory.empty()) record.working_directory = sys::normalise(directory);
  for (const Document& entry : TRY(list_in(config, "Env"))) {
    const std::string variable = TRY(as_text(entry, "variable"));
    const std::size_t equals = variable.find('=');
    if (equals == 0) return bad_image("its variable " + sys::quoted(variable) + " has no name");
    // To Docker, a name alone means that the variable is not set.
    if (equals == std::string::npos) {
      record.environment.erase(variable);
    } else {
      record.environment[variable.substr(0, equals)] = variable.substr(equals + 1);
    }
  }
  return record;
}

/// Finds the images of a bundle, and keeps the one for this machine.
class ImageChooser {
 public:
  ImageChooser(const Bundle& bundle, Intake& intake) : bundle_(bundle), intake_(intake) {}

  Result<std::optional<Manifest>> choose() {
    const bool is_layout = has("oci-layout");
    if (is_layout) TRY(read_layout());
    // `docker save` writes this beside a layout, whose index can then be empty.
    if (images_.empty() && other_platforms_.empty() && has("manifest.json")) {
      const Result<Document> listed = read({"manifest.json"});
      if (is_skopeo_directory()) {
        if (!listed) return sys::Failure(listed.error());
        TRY(add_manifest(*listed, "", ""));
      } else if (listed && is_from_docker_save(*listed)) {
        for (const Document& image : *listed) TRY(add_saved(image));
      } else if (!is_layout && !has("repositories")) {
        return std::nullopt;  // A root can have a file by this name too.
      } else {
        return listed ? bad_image("its 'manifest.json' lists no image")
                      : sys::Failure(listed.error());
      }
    } else if (!is_layout) {
      return std::nullopt;
    }
    return the_only_image();
  }

 private:
  [[nodiscard]] bool has(const std::string& path) const {
    const Result<Blob> blob = bundle_(path);
    return blob || blob.error().code != ErrorCode::NotFound;
  }

  [[nodiscard]] bool is_skopeo_directory() const {
    const Result<Blob> version = bundle_("version");
    return version &&
           stream_of(*version, intake_)().value_or("").starts_with("Directory Transport Version");
  }

  static bool is_from_docker_save(const Document& listed) {
    return listed.is_array() && !listed.empty() && listed[0].contains("Layers");
  }

  /// `digest`, if it is given, gets the file's own.
  Result<Document> read(const Descriptor& descriptor, std::string* digest = nullptr) {
    const Blob blob = TRY(descriptor.open(bundle_));
    if (blob.size > kMaxDocumentBytes)
      return sys::fail(ErrorCode::TooLarge, sys::quoted(descriptor.path) + " is larger than 4MiB");
    std::string text;
    const Stream stream = stream_of(blob, intake_);
    while (text.size() < blob.size) text += TRY(stream());
    const std::string actual = sha256_of(text);
    TRY(descriptor.check_digest(actual));
    if (digest != nullptr) *digest = actual;
    Document document = Document::parse(text, nullptr, false);
    if (document.is_discarded())
      return bad_image(sys::quoted(descriptor.path) + " is not valid JSON");
    return Result<Document>(tl::in_place, std::move(document));
  }

  static Result<Descriptor> descriptor_of(const Document& entry, const std::string& directory) {
    const std::string digest = TRY(digits_of_digest(member_of(entry, "digest")));
    const Document& size = member_of(entry, "size");
    if (!size.is_number_unsigned()) return bad_image("it gives no size for the blob " + digest);
    return Descriptor{directory + digest, digest, size.get<std::uint64_t>()};
  }

  Result<> count_manifest() {
    if (++manifests_ <= kMaxManifests) return {};
    return sys::fail(ErrorCode::TooLarge, "it has more than 256 manifests for this platform");
  }

  Result<> read_layout() {
    const std::string blobs = "blobs/sha256/";
    std::deque<std::pair<Descriptor, std::string>> waiting{{{"index.json"}, ""}};
    std::set<std::string> seen;
    for (; !waiting.empty(); waiting.pop_front()) {
      const auto& [descriptor, tag] = waiting.front();
      const Document document = TRY(read(descriptor));
      if (!document.contains("manifests") && !descriptor.digest.empty()) {
        TRY(add_manifest(document, blobs, tag));
        continue;
      }
      for (const Document& entry : TRY(list_in(document, "manifests"))) {
        const std::string platform = TRY(platform_in(member_of(entry, "platform")));
        // An attestation or a signature is listed as an artifact, or as for "unknown/unknown".
        if (entry.contains("artifactType") || platform == "unknown/unknown") continue;
        if (platform != kOwnPlatform) {
          other_platforms_.insert(platform);
          continue;
        }
        Descriptor next = TRY(descriptor_of(entry, blobs));
        if (!seen.insert(next.digest).second) continue;
        TRY(count_manifest());
        const std::string name =
            TRY(text_in(member_of(entry, "annotations"), "org.opencontainers.image.ref.name"));
        waiting.emplace_back(std::move(next), name.empty() ? tag : name);
      }
    }
    return {};
  }

  Result<> add_manifest(const Document& manifest, const std::string& blobs,
                        const std::string& tag) {
    if (manifest.contains("fsLayers"))
      return bad_image("its manifest has Docker's schema 1", "Build or push it again.");
    const Document& config = member_of(manifest, "config");
    const std::string type = TRY(text_in(config, "mediaType"));
    if (!type.empty() && type != "application/vnd.oci.image.config.v1+json" &&
        type != "application/vnd.docker.container.image.v1+json") {
      return {};
    }
    std::vector<Descriptor> layers;
    for (const Document& layer : TRY(list_in(manifest, "layers"))) {
      if (TRY(text_in(layer, "mediaType")).ends_with("+encrypted"))
        return bad_image("its layers are encrypted", "Decrypt it with `skopeo copy` first.");
      layers.push_back(TRY(descriptor_of(layer, blobs)));
    }
    return add_image(TRY(descriptor_of(config, blobs)), std::move(layers), tag);
  }

  /// Its files are named for their digests, except for the layers of the older style.
  static Result<Descriptor> saved_file(const Document& name, std::string_view suffix) {
    Descriptor descriptor{TRY(as_text(name, "file name"))};
    std::string last = sys::name_of(descriptor.path);
    if (last.ends_with(suffix)) last.resize(last.size() - suffix.size());
    if (last.starts_with(kDigestPrefix)) last.erase(0, kDigestPrefix.size());
    if (is_layer_id(last)) descriptor.digest = last;
    return descriptor;
  }

  Result<> add_saved(const Document& image) {
    TRY(count_manifest());
    std::vector<Descriptor> layers;
    for (const Document& layer : TRY(list_in(image, "Layers")))
      layers.push_back(TRY(saved_file(layer, "")));
    const std::span<const Document> tags = TRY(list_in(image, "RepoTags"));
    const std::string tag = tags.empty() ? "" : TRY(as_text(tags[0], "tag"));
    const Descriptor config = TRY(saved_file(member_of(image, "Config"), ".json"));
    return add_image(config, std::move(layers), tag);
  }

  Result<> add_image(const Descriptor& descriptor, std::vector<Descriptor> layers,
                     const std::string& tag) {
    std::string digest;
    const Document config = TRY(read(descriptor, &digest));
    if (!config.is_object()) return bad_image("its configuration is not a JSON object");
    // An image that is offered for one variant alone is given its chance.
    const std::string platform = TRY(platform_in(config));
    if (!sys::is_within(platform, kOwnPlatform)) {
      other_platforms_.insert(platform);
      return {};
    }
    // Manifests that differ only in compression or tag have one configuration.
    if (!images_.try_emplace(digest, tag.empty() ? digest.substr(0, 12) : tag).second) return {};
    if (layers.size() > kMaxImportedLayers) {
      return sys::fail(ErrorCode::TooLarge, "it has more than 158 layers",
                       "Build it with fewer steps, or import its root as one tar.");
    }
    const std::span<const Document> ids = TRY(list_in(member_of(config, "rootfs"), "diff_ids"));
    if (ids.size() != layers.size()) {
      return bad_image("its manifest and its configuration differ in their numbers of layers: " +
                       std::to_string(layers.size()) + " and " + std::to_string(ids.size()));
    }
    chosen_.settings = TRY(settings_in(member_of(config, "config")));
    chosen_.layers.clear();
    for (std::size_t index = 0; index < ids.size(); ++index) {
      std::string id = TRY(digits_of_digest(ids[index]));
      chosen_.layers.push_back({std::move(layers[index]), std::move(id)});
    }
    return {};
  }

  Result<std::optional<Manifest>> the_only_image() {
    if (images_.size() == 1) return std::move(chosen_);
    if (images_.empty() && other_platforms_.empty()) return bad_image("it holds no image");
    if (images_.empty()) {
      return bad_image("it has no image for " + std::string(kOwnPlatform) + ", only for " +
                       some_of(other_platforms_));
    }
    std::set<std::string> tags;
    for (const auto& [digest, tag] : images_) tags.insert(tag);
    return bad_image("it holds " + std::to_string(images_.size()) + " images: " + some_of(tags),
                     "Choose one with `hutch image pull oci:DIRECTORY:TAG NAME`, or likewise with "
                     "oci-archive:FILE:TAG or docker-archive:FILE:TAG.");
  }

  const Bundle& bundle_;
  Intake& intake_;
  std::size_t manifests_ = 0;
  std::map<std::string, std::string> images_;  ///< Their tags, by their configurations' digests.
  std::set<std::string> other_platforms_;
  Manifest chosen_;
};

}  // namespace

Result<Blob> Descriptor::open(const Bundle& bundle) const {
  Result<Blob> blob = bundle(path);
  if (!blob && blob.error().code == ErrorCode::NotFound) return bad_image(blob.error().message);
  if (!blob || !size || blob->size == size) return blob;
  return bad_image(sys::quoted(path) + " has " + std::to_string(*blob->size) +
                   " bytes, but its size is given as " + std::to_string(*size));
}

Result<> Descriptor::check_digest(const std::string& actual) const {
  if (digest.empty() || digest == actual) return {};
  return bad_image(sys::quoted(path) + " does not match its digest");
}

Result<std::optional<Manifest>> read_manifest(const Bundle& bundle, Intake& intake) {
  return ImageChooser(bundle, intake).choose();
}

}  // namespace hutch::images
