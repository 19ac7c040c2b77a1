#pragma once

#include "storage/images/intake.hpp"

/// skopeo is what speaks to registries, and to Docker's and Podman's stores.
namespace hutch::images {

struct Reference {
  std::string transport;  ///< Such as "docker://" or "oci:".
  std::string rest;

  /// Without a transport, it is in a registry.
  static Result<Reference> parse(const std::string& text);
};

/// Copies the image into a new directory in `scratch`, in skopeo's `dir:` form, and opens that.
Result<sys::Dir> download(const Reference& reference, const sys::Dir& scratch, Intake& intake);

}  // namespace hutch::images
