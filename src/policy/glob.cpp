#include "policy/glob.hpp"

#include <cstring>

#include "base/sys/text.hpp"

namespace hutch::policy {

bool glob_matches(std::string_view pattern, std::string_view text) {
  const std::size_t first = pattern.find('*');
  if (first == std::string_view::npos) return pattern == text;
  const std::size_t last = pattern.rfind('*');
  if (!text.starts_with(pattern.substr(0, first))) return false;
  text.remove_prefix(first);
  for (const std::string_view middle : sys::split(pattern.substr(first, last - first), "*")) {
    // memmem takes linear time, which string_view::find does not promise.
    const void* found = memmem(text.data(), text.size(), middle.data(), middle.size());
    if (found == nullptr) return false;
    text.remove_prefix(static_cast<const char*>(found) - text.data() + middle.size());
  }
  return text.ends_with(pattern.substr(last + 1));
}

void GlobSet::add(const std::string& pattern) {
  const std::size_t first = pattern.find('*');
  if (!patterns_.insert(pattern).second || first == std::string::npos) return;
  const std::string suffix = pattern.substr(pattern.rfind('*') + 1);
  by_ends_[first][pattern.substr(0, first)][suffix.size()][suffix].push_back(pattern);
}

bool GlobSet::matches(std::string_view text, std::uint64_t& work) const {
  constexpr std::uint64_t kLookup = 16;
  work += kLookup + text.size();
  // A pattern matches its own text.
  if (patterns_.contains(text)) return true;
  for (const auto& [prefix_size, prefixes] : by_ends_) {
    if (prefix_size > text.size()) break;
    work += kLookup + prefix_size;
    const auto prefix = prefixes.find(text.substr(0, prefix_size));
    if (prefix == prefixes.end()) continue;
    for (const auto& [suffix_size, suffixes] : prefix->second) {
      if (prefix_size + suffix_size > text.size()) break;
      work += kLookup + suffix_size;
      const auto suffix = suffixes.find(text.substr(text.size() - suffix_size));
      if (suffix == suffixes.end()) continue;
      for (const std::string& pattern : suffix->second) {
        work += kLookup + pattern.size() + text.size();
        if (glob_matches(pattern, text)) return true;
        if (work > kMaxWork) return false;
      }
    }
  }
  return false;
}

}  // namespace hutch::policy
