#pragma once

#include "base/sys/id_map.hpp"
#include "base/tree/layering.hpp"
#include "hutch/host.hpp"

namespace hutch::images {

/// How a home's images get their users and their overlays. Layers are stored to match, so a home
/// keeps its method for as long as it has any.
struct Method {
  uid_t caller = 0;
  sys::IdMap ids;

  /// The host's root mounts the overlays, so an image's directories can be renamed.
  bool mounts_as_root = false;

  /// The best that this process can have.
  static Result<Method> choose(const Host& host);

  static Result<Method> parse(std::string_view text);
  [[nodiscard]] std::string to_text() const;

  /// As root sees layers, or as any other caller does from inside `make_namespace`.
  [[nodiscard]] tree::Layering layering() const;

  /// A new user namespace with these IDs.
  [[nodiscard]] Result<sys::Fd> make_namespace(const Host& host) const;
};

}  // namespace hutch::images
