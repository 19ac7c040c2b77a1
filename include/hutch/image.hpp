#pragma once

#include <functional>
#include <set>

#include "hutch/host.hpp"

namespace hutch {

struct LayerInfo {
  std::string id;           ///< 64 hexadecimal digits. Images that have the same layer share it.
  std::uint64_t bytes = 0;  ///< What it takes on disk.
};

/// An image or a template. A policy names one in `filesystem.image`.
struct ImageInfo {
  std::string name;
  std::string id;            ///< The same for two images with the same layers and settings.
  std::int64_t created = 0;  ///< Seconds since 1970.
  std::string source;        ///< Where it was imported or pulled from, or its session's ID.
  bool is_template = false;
  bool has_system = true;  ///< False for a template that uses the host's programs.
  std::string user;        ///< As the image names it. Empty means root.
  std::string working_directory;
  Environment environment;
  std::vector<LayerInfo> layers;  ///< From the lowest up.
};

/// For following a long import or pull. Both are called on the calling thread.
struct ImageProgress {
  std::function<void(std::string_view)> on_step;  ///< Gets one line of plain text.
  std::function<bool()> interrupted;              ///< It is asked often, and true ends the work.
};

/// The images and templates of a home. Making one replaces any of the same name, unless a session
/// uses that. A call that fails leaves nothing.
class Images {
 public:
  /// `source` is an OCI layout or archive, a `docker save` archive, a root tar or a directory.
  static Result<ImageInfo> import_from(const Host& host, const std::string& name,
                                       const std::filesystem::path& source,
                                       const ImageProgress& progress = {});

  /// Fetches `reference` with skopeo. Without a `name`, the name comes from the reference.
  static Result<ImageInfo> pull(const Host& host, const std::string& reference,
                                const std::string& name = {}, const ImageProgress& progress = {});

  static Result<std::vector<ImageInfo>> list(const Host& host);

  /// `NotFound` if there is none.
  static Result<ImageInfo> show(const Host& host, const std::string& name);

  /// `SessionBusy` while a session uses it. `Session::collect` frees its layers.
  static Result<> remove(const Host& host, const std::string& name);

  /// The IDs of the layers that this home has.
  static Result<std::set<std::string>> layers(const Host& host);

  /// Writes an image for `load` in another home, without the layers in `known`.
  static Result<> save(const Host& host, const std::string& name, int archive,
                       const std::set<std::string>& known = {});

  /// The image keeps its name and ID. Layers are taken by their IDs, so `archive` must be trusted.
  static Result<ImageInfo> load(const Host& host, int archive);
};

}  // namespace hutch
