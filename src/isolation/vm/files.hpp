#pragma once

#include "isolation/vm/link.hpp"

namespace hutch::isolation::vm {

/// The directories whose content only the guest's kernel has.
inline constexpr std::array kGuestsOwn{"/dev", "/proc", "/sys", "/tmp"};

/// The host reaches the session's files as it does in any sandbox, without the guest. It asks the
/// agent only about paths that lead to the guest's own directories.
class Files final : public isolation::Files {
 public:
  /// `largest` is the size past which no file in those directories can be.
  Files(const Link& link, std::uint64_t largest)
      : link_(link), host_(link.box()->files()), largest_(largest) {}

  [[nodiscard]] std::uint64_t largest() const { return largest_; }

  /// It only chooses who is asked, so no guarantee rests on it.
  [[nodiscard]] bool leads_to_guest(const std::string& path) const;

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
  [[nodiscard]] Result<FileInfo> stat(const std::string& path) const override;
  [[nodiscard]] Result<std::vector<FileInfo>> examine(const std::string& path,
                                                      std::uint32_t depth) const override;
  Result<> remove(const std::string& path) const override;
  Result<> rename(const std::string& from, const std::string& to) const override;
  [[nodiscard]] bool is_nearly_full(const std::string& path) const override;

  // These are only ever about the workspace or the home directory.
  [[nodiscard]] Result<tree::Listing> list_tree(const std::string& path) const override {
    return host_.list_tree(path);
  }
  [[nodiscard]] std::string state_directory() const override { return host_.state_directory(); }
  [[nodiscard]] bool lacks_guard(const std::string& path, bool hidden) const override {
    return host_.lacks_guard(path, hidden);
  }
  [[nodiscard]] bool is_hidden(const std::string& path) const override {
    return host_.is_hidden(path);
  }

 private:
  [[nodiscard]] Result<FileAnswer> ask(const FileCall& call) const;
  [[nodiscard]] Result<> tell(const FileCall& call) const;

  const Link& link_;
  const namespaces::Files& host_;
  std::uint64_t largest_;
};

}  // namespace hutch::isolation::vm
