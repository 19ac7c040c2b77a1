#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hutch::audit {

/// Shorter values, such as "UTC" or "1", would match all over a command.
inline constexpr std::size_t kMinSecret = 8;

/// The values that must not appear in a log.
class Secrets {
 public:
  /// `values` have to outlive this object. Those shorter than `kMinSecret` are ignored.
  explicit Secrets(std::span<const std::string> values);

  /// `text` with "[secret]" for each run of bytes that belong to secrets. Secrets may overlap.
  [[nodiscard]] std::string hide(std::string_view text) const;

  /// The last two labels stay, so that the log shows whose host it was.
  [[nodiscard]] std::string hide_in_host(std::string_view host) const;

  /// The first directory stays. So a path that is itself a variable's value is not hidden.
  [[nodiscard]] std::string hide_in_path(std::string_view path) const;

 private:
  [[nodiscard]] std::size_t longest_at_start(std::string_view text) const;

  std::vector<std::string_view> searched_;  ///< Each is searched for in turn.
  std::vector<std::string_view> sorted_;    ///< Each position of a text is looked up in these.
};

}  // namespace hutch::audit
