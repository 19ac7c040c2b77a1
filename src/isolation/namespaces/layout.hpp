#pragma once

#include <set>

#include "base/sys/mount.hpp"
#include "base/wire/egress.hpp"
#include "base/wire/plan.hpp"
#include "isolation/machine.hpp"
#include "isolation/paths.hpp"
#include "isolation/rootfs/prepared.hpp"
#include "isolation/share.hpp"

namespace hutch::isolation::namespaces {

inline constexpr std::uint64_t kReadOnly = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV;

/// The nodes of a sandbox's root, in an order in which each one's parent exists.
class Layout {
 public:
  explicit Layout(const Policy& policy, bool on_image = false)
      : policy_(policy), own_files_(on_image ? wire::kImageFiles : "/run/hutch") {}

  /// Where hutch keeps files that it mounts elsewhere in the sandbox too.
  [[nodiscard]] const std::string& own_files() const { return own_files_; }

  /// `target` is absolute.
  void add(wire::Node::Kind kind, const std::string& target, std::string source = {},
           std::uint64_t attributes = 0, std::uint32_t fd = 0);

  /// Its descriptor, if it has one, is added to `fds`.
  void add(const Share& share, std::vector<int>& fds);

  /// Shows an earlier node at `target` too, read-only.
  void add_again(wire::Node::Kind kind, const std::string& target, const std::string& source);

  /// Whether no mount of the policy is at, above or beneath `path`. Such a mount takes the place of
  /// what hutch would put there.
  [[nodiscard]] bool is_free(std::string_view path) const;

  /// /usr and its kind, read-only, from the directory `system`.
  Result<> add_programs(const std::string& system);

  /// The data that those programs need outside /usr, and covers for what must stay unread in it.
  void add_program_data(const rootfs::Prepared& root);

  /// The proxy's certificate authorities, in an /etc that has been added already.
  void add_trust(const rootfs::Prepared& root, const wire::Authorities& authorities);

  /// On an image, which commands can change, hutch builds only in new filesystems at the top. Gives
  /// their paths, for init to make read-only.
  std::vector<std::string> add_places_on_image();

  /// hutch-enter, the proxy's certificate authorities and apt's settings.
  void add_files_for_image(const Blueprint& blueprint, std::vector<int>& fds);

  /// The workspace, the home directory and /var/tmp, from a template's overlay.
  void add_template();

  /// Renames the user to `filesystem.account`, in an /etc that has been added already.
  Result<> add_account(const rootfs::Prepared& root);

  /// /dev, /proc and /tmp.
  void add_private();

  /// The guards, and then the workspace's second path, which shows them too. This comes last.
  void add_workspace_views(const Blueprint& blueprint);

  [[nodiscard]] const std::vector<wire::Node>& nodes() const { return nodes_; }
  std::vector<wire::Node> take() && { return std::move(nodes_); }

 private:
  Result<> bring(const sys::Dir& system, const std::string& path);
  /// Whether the policy's mounts leave room for the system's `dir`, and can each go on it.
  [[nodiscard]] bool has_places_in(const rootfs::Prepared& root, const std::string& dir) const;
  void add_devices();
  void add_authorities(const wire::Authorities& authorities);

  const Policy& policy_;
  std::string own_files_;
  std::vector<wire::Node> nodes_;
  std::set<std::string> directories_{"/"};
  std::vector<std::string> mounts_;
};

}  // namespace hutch::isolation::namespaces
