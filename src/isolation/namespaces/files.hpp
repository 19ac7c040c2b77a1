#pragma once

#include "isolation/guest.hpp"

namespace hutch::isolation::namespaces {

/// The kernel resolves each path inside the sandbox's root, from a thread of the host's process.
class Files final : public isolation::Files {
 public:
  Files(sys::Fd root, Rights rights) : root_(std::move(root)), rights_(std::move(rights)) {}

  [[nodiscard]] const sys::Fd& root() const { return root_; }
  [[nodiscard]] const Rights& rights() const { return rights_; }

  /// With the caller's own rights. So `flags` is O_PATH, unless commands cannot change the path.
  [[nodiscard]] Result<sys::Fd> open_own(const std::string& path, int flags) const;

  /// When a sandbox dies, the kernel takes all its mounts away at once, and leaves empty mount
  /// points. So a lookup was right if this succeeds afterwards.
  [[nodiscard]] Result<> check_mounted() const;

  [[nodiscard]] Result<std::uint64_t> read(const std::string& path,
                                           const Sink& sink) const override;
  [[nodiscard]] Result<std::uint64_t> write(const std::string& path, const Source& source,
                                            const SizeCheck& fits,
                                            const Attributes& attributes) const override;
  [[nodiscard]] Result<OpenFile> open(const std::string& path) const override;
  [[nodiscard]] Result<std::string> read_link(const std::string& path) const override;
  Result<> make_directory(const std::string& path) const override;
  Result<> make_symlink(const std::string& path, const std::string& target) const override;
  [[nodiscard]] Result<Sink> create(const std::string& path) const override;
  [[nodiscard]] Result<std::vector<FileInfo>> list(const std::string& path) const override;
  [[nodiscard]] Result<tree::Listing> list_tree(const std::string& path) const override;
  [[nodiscard]] Result<FileInfo> stat(const std::string& path) const override;
  [[nodiscard]] Result<std::vector<FileInfo>> examine(const std::string& path,
                                                      std::uint32_t depth) const override;
  Result<> remove(const std::string& path) const override;
  Result<> rename(const std::string& from, const std::string& to) const override;
  [[nodiscard]] std::string state_directory() const override;
  [[nodiscard]] bool is_nearly_full(const std::string& path) const override;
  [[nodiscard]] bool lacks_guard(const std::string& path, bool hidden) const override;
  [[nodiscard]] bool is_hidden(const std::string& path) const override;

 private:
  [[nodiscard]] Result<sys::Fd> pin(const std::string& path, int flags = 0) const;
  [[nodiscard]] Result<sys::Fd> open_to_read(const std::string& path) const;

  static FileInfo::Type type_of(mode_t mode);

  // For these, the caller acts as the user.
  [[nodiscard]] Result<sys::Fd> open_as_user(const std::string& path) const;
  [[nodiscard]] Result<FileInfo> stat_as_user(const std::string& path) const;
  [[nodiscard]] Result<std::vector<FileInfo>> list_as_user(const std::string& path) const;
  [[nodiscard]] FileInfo info_of(std::string name, const struct stat& status) const;
  [[nodiscard]] FileInfo::Details details_of(const std::string& path, const FileInfo& file) const;

  /// Makes it, and those above it, if need be. The caller acts as the user.
  [[nodiscard]] Result<sys::Dir> make_dirs(const std::string& path) const;
  [[nodiscard]] Result<std::pair<sys::Dir, std::string>> place_to_write(std::string path) const;

  sys::Fd root_;
  Rights rights_;
};

}  // namespace hutch::isolation::namespaces
