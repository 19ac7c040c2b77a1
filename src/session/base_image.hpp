#pragma once

#include "isolation/rules.hpp"
#include "storage/images/store.hpp"

namespace hutch::session {

/// In a template's highest layer, the uploads that its sessions start with.
inline constexpr const char* kTemplateFiles = ".hutch";

/// The image or template that a session started from.
struct BaseImage {
  std::shared_ptr<images::Store> store;
  images::Record record;
  images::Method method;

  /// Puts the image `name` in use by a new session.
  static Result<BaseImage> pin(const Host& host, const std::string& name, const sys::Dir& session);

  /// The one that a kept session has.
  static Result<BaseImage> of(const Host& host, const sys::Dir& session);

  /// Nothing for a template that uses the host's system. If the image's own user is root and it has
  /// a user named `account`, that one takes root's place.
  [[nodiscard]] Result<std::optional<isolation::ImageSettings>> settings(
      const std::string& account) const;

  /// The layers' directories, from the highest down.
  [[nodiscard]] std::vector<std::string> layer_paths() const;

  /// Gives a new volume the template's uploads, as hard links where that is possible. Uploads are
  /// only ever replaced whole, so sharing them is safe.
  Result<> bring_uploads(const sys::Dir& volume) const;
};

}  // namespace hutch::session
