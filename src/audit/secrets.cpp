#include "audit/secrets.hpp"

#include <algorithm>
#include <cstring>

namespace hutch::audit {
namespace {

/// A call can have tens of thousands of variables, and a pass over the text for each would be
/// quadratic. So each position is looked up among them instead. A lookup can compare a whole
/// secret, and there cannot be many long ones, so those do get a pass each.
constexpr std::size_t kLongSecret = 512;

void mark(std::vector<bool>& found, std::string_view text, std::size_t start, std::size_t size) {
  found.resize(text.size());
  std::fill_n(found.begin() + static_cast<long>(start), size, true);
}

void mark_each(std::vector<bool>& found, std::string_view text, std::string_view secret) {
  for (std::size_t start = 0; start + secret.size() <= text.size(); start += secret.size()) {
    const void* match = memmem(&text[start], text.size() - start, secret.data(), secret.size());
    if (match == nullptr) return;
    start = static_cast<const char*>(match) - text.data();
    mark(found, text, start, secret.size());
  }
}

}  // namespace

Secrets::Secrets(std::span<const std::string> values) {
  constexpr std::size_t kFew = 64;
  for (const std::string& value : values) {
    if (value.size() < kMinSecret) continue;
    (values.size() <= kFew || value.size() > kLongSecret ? searched_ : sorted_).emplace_back(value);
  }
  std::ranges::sort(sorted_);
}

std::size_t Secrets::longest_at_start(std::string_view text) const {
  while (text.size() >= kMinSecret) {
    const auto after = std::ranges::upper_bound(sorted_, text);
    if (after == sorted_.begin()) break;
    const std::string_view nearest = *std::prev(after);
    if (text.starts_with(nearest)) return nearest.size();
    // Any secret that starts the text also starts the nearest one, so it lies in what they share.
    text = text.substr(0, std::ranges::mismatch(text, nearest).in1 - text.begin());
  }
  return 0;
}

std::string Secrets::hide(std::string_view text) const {
  std::vector<bool> found;
  for (const std::string_view secret : searched_) mark_each(found, text, secret);
  for (std::size_t start = 0; !sorted_.empty() && start < text.size(); ++start) {
    if (const std::size_t size = longest_at_start(text.substr(start)))
      mark(found, text, start, size);
  }
  if (found.empty()) return std::string(text);
  std::string hidden;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (!found[index]) {
      hidden += text[index];
    } else if (index == 0 || !found[index - 1]) {
      hidden += "[secret]";
    }
  }
  return hidden;
}

std::string Secrets::hide_in_host(std::string_view host) const {
  const std::size_t last_dot = host.rfind('.');
  const bool is_address = host.find_first_not_of("0123456789.:") == std::string_view::npos;
  if (is_address || last_dot == std::string_view::npos || last_dot == 0) return std::string(host);
  const std::size_t domain = host.rfind('.', last_dot - 1) + 1;
  return hide(host.substr(0, domain)).append(host.substr(domain));
}

std::string Secrets::hide_in_path(std::string_view path) const {
  const std::size_t rest = std::min(path.find('/', 1), path.size());
  return hide(path.substr(std::min(rest + 1, path.size()))).insert(0, path.substr(0, rest + 1));
}

}  // namespace hutch::audit
