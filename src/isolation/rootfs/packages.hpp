#pragma once

#include <ctime>
#include <map>

#include "isolation/rootfs/manifest.hpp"
#include "isolation/rootfs/writer.hpp"

namespace hutch::rootfs {

/// What a system's package manager has installed.
class Packages {
 public:
  /// Reads the databases of dpkg and rpm, and notes them in `manifest`. A system may have neither.
  /// The part of dpkg's that lists packages and their files is copied, so that a command can ask
  /// what is installed. The packages' scripts are not, as an organisation's own may hold a token.
  static Result<Packages> read(const sys::Dir& system, Writer& writer, Manifest& manifest);

  /// Whether some package shipped a file with exactly this content.
  [[nodiscard]] bool shipped_content(std::string_view content) const;

  /// When a path under /etc or /opt was installed, if a package owns it.
  [[nodiscard]] std::optional<std::time_t> installed_at(const std::string& path) const;

  /// Paths under /usr that include all the symlinks which packages shipped there.
  [[nodiscard]] const std::vector<std::string>& possible_links() const { return possible_links_; }

 private:
  Result<> read_dpkg(const sys::Dir& database, Writer& writer);
  Result<> read_dpkg_package(const sys::Dir& info, const std::string& name, Writer& writer);
  Result<bool> read_rpm(const std::string& database);
  void add_digest(std::string_view digest);
  void add_path(std::string_view path, std::time_t installed, bool may_be_link);

  /// Hashes of digests, sorted. There may be a million.
  std::vector<std::size_t> md5_, sha256_;
  std::map<std::string, std::time_t> installed_;
  std::vector<std::string> possible_links_;
};

}  // namespace hutch::rootfs
