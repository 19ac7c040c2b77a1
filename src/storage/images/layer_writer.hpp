#pragma once

#include <map>
#include <set>

#include "base/tree/builder.hpp"
#include "storage/images/intake.hpp"

namespace hutch::images {

/// Makes a layer from untrusted items in any order. Missing directories are made, and a later item
/// replaces an earlier one. No symlink is followed, and no file gets a set-id bit.
///
/// A path is relative, and has no empty name, "." or "..". The root's is empty.
class LayerWriter {
 public:
  LayerWriter(const sys::Dir& root, const tree::Layering& layering, Intake& intake)
      : root_(root), layering_(layering), intake_(intake) {}

  /// A device or a socket is left out. Of the attributes, only a user's own are kept.
  Result<> add(const tree::Item& item, const tree::Builder::Fill& fill);

  /// Hides what lower layers have at `path`, or only what they have inside it.
  Result<> hide(std::string_view path, bool only_contents);

  Result<> finish();

 private:
  /// Makes `parent_` the directory `path`, and makes that too if it is missing.
  Result<> enter(std::string_view path);
  Result<> create(const tree::Item& item, const std::string& name, const tree::Builder::Fill& fill);
  Result<> set_metadata(const sys::Dir& dir, const std::string& name, const tree::Item& item) const;

  /// Says whether `target` exists yet.
  Result<bool> link(const std::string& name, const std::string& target);
  Result<> write_hidden(const std::string& path, bool only_contents);

  /// Counts a path that is kept in memory until `finish`.
  Result<> remember(std::string_view path);

  const sys::Dir& root_;
  const tree::Layering& layering_;
  Intake& intake_;
  sys::Dir parent_;
  std::string parent_path_;

  std::map<std::string, std::string> early_links_;  ///< Hard links that came before their targets.
  std::map<std::string, bool> hidden_;  ///< With a slash after each, so contents follow at once.
  std::map<std::string, timespec> directory_times_;
  std::set<std::string> left_out_;
  std::size_t remembered_ = 0;
};

/// Writes a piece of a new file, or leaves a hole if it is all zeros.
Result<> write_piece(const sys::Fd& file, off_t offset, std::string_view piece);

}  // namespace hutch::images
