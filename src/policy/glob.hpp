#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace hutch::policy {

/// "*" stands for any run of characters.
bool glob_matches(std::string_view pattern, std::string_view text);

/// Patterns, indexed by the text before their first "*" and after their last, so that a search
/// tries only those that could match.
class GlobSet {
 public:
  /// A search gives up, and finds nothing, once `work` has passed this.
  static constexpr std::uint64_t kMaxWork = 200'000'000;

  void add(const std::string& pattern);
  [[nodiscard]] bool empty() const { return patterns_.empty(); }

  /// Whether any pattern matches. Adds a rough count of the bytes that it compared to `work`.
  [[nodiscard]] bool matches(std::string_view text, std::uint64_t& work) const;

 private:
  template <class Value>
  using BySizeAndText = std::map<std::size_t, std::map<std::string, Value, std::less<>>>;

  std::set<std::string, std::less<>> patterns_;
  BySizeAndText<BySizeAndText<std::vector<std::string>>> by_ends_;
};

}  // namespace hutch::policy
