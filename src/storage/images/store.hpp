#pragma once

#include <memory>
#include <mutex>

#include "storage/images/method.hpp"
#include "storage/images/record.hpp"

/// Images and templates, in HUTCH_HOME/images:
///
///   method        the home's `Method`
///   names/NAME    an image's `Record`, with "+" for each "/" of its name
///   layers/ID     a layer's tree, which never changes
///   drafts        layers that are being made
///
/// A session has a hard link to its image's record, and that is what keeps the image in use.
namespace hutch::images {

/// The name of that link in a session's directory.
inline constexpr const char* kPin = "image";

/// It is thread-safe.
class Store {
 public:
  /// `host.home` must exist, and have no symlink in it.
  explicit Store(Host host) : host_(std::move(host)) {}

  [[nodiscard]] const Host& host() const { return host_; }

  /// `NotFound` if the home has never had an image.
  Result<Method> method();

  /// Does `work` with the rights to read, write and give away every file of this home's images and
  /// of their sessions. See `sys::run_in_user_namespace` for what that means unless this is root.
  Result<> with_rights(const std::function<Result<>()>& work);

  [[nodiscard]] Result<Record> find(const std::string& name) const;
  [[nodiscard]] Result<std::vector<Record>> list() const;
  [[nodiscard]] Result<std::set<std::string>> layers() const;
  [[nodiscard]] std::string path_of_layer(const std::string& id) const;

  /// Puts the image in use by the session whose directory is `session`.
  [[nodiscard]] Result<Record> pin(const std::string& name, const sys::Dir& session) const;

  Result<> remove(const std::string& name) const;

  /// Removes the layers that nothing uses, and what crashes left. While an image is being made,
  /// every layer stays.
  Result<> collect();

 private:
  friend class Draft;

  [[nodiscard]] Result<sys::Dir> open_part(const std::string& name) const;

  /// Shared to pin an image, and exclusive to change the names. It is never held for long.
  [[nodiscard]] Result<sys::Fd> lock_names(int operation) const;

  /// The caller holds the exclusive lock.
  [[nodiscard]] Result<> check_unused(const std::string& name) const;
  Result<> sweep_drafts();

  Host host_;
  std::mutex mutex_;
  std::optional<Method> method_;
  sys::Fd namespace_;
};

/// The name of an image's file in `names`.
std::string file_name_of(std::string name);

}  // namespace hutch::images
