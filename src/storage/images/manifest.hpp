#pragma once

#include "storage/images/bundle.hpp"

/// The JSON of an OCI layout, a `docker save` archive, and skopeo's `dir:` form.
namespace hutch::images {

/// A file of a bundle, and what it is said to be.
struct Descriptor {
  std::string path;
  std::string digest;  ///< A SHA-256 in hexadecimal. `docker save` does not always give one.
  std::optional<std::uint64_t> size;

  /// Checks its size, but not its digest.
  [[nodiscard]] Result<Blob> open(const Bundle& bundle) const;
  [[nodiscard]] Result<> check_digest(const std::string& actual) const;
};

struct Manifest {
  struct Layer {
    Descriptor blob;
    std::string id;  ///< Its diff_id.
  };

  std::vector<Layer> layers;  ///< From the lowest up.
  Record settings;            ///< Only the user, the working directory and the variables.
};

/// The one image in `bundle` that is for this machine. It is nothing if the bundle is in none of
/// these forms.
Result<std::optional<Manifest>> read_manifest(const Bundle& bundle, Intake& intake);

}  // namespace hutch::images
