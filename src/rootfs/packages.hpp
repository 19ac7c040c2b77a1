#pragma once

#include <ctime>
#include <map>
#include <unordered_set>

#include "rootfs/manifest.hpp"

namespace hutch::rootfs {

/// What a system's package manager has installed.
class Packages {
 public:
  /// Reads the databases of dpkg and rpm, and notes them in `manifest`. A system may have neither.
  static Result<Packages> read(const sys::Dir& system, Manifest& manifest);

  /// Whether some package shipped a file with exactly this content.
  [[nodiscard]] bool shipped_content(std::string_view content) const;

  /// When a path under /etc or /opt was installed, if a package owns it.
  [[nodiscard]] std::optional<std::time_t> installed_at(const std::string& path) const;

  /// Paths under /usr that include all the symlinks which packages shipped there.
  [[nodiscard]] const std::vector<std::string>& possible_links() const { return possible_links_; }

 private:
  Result<> read_dpkg(const sys::Dir& database);
  Result<> read_dpkg_package(const sys::Dir& info, const std::string& name);
  Result<bool> read_rpm(const std::string& database);
  void add_digest(std::string_view digest);
  void add_path(std::string_view path, std::time_t installed, bool may_be_link);

  std::unordered_set<std::string> md5_, sha256_;
  std::map<std::string, std::time_t> installed_;
  std::vector<std::string> possible_links_;
};

}  // namespace hutch::rootfs
