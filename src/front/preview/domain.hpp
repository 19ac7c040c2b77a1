#pragma once

#include "base/http/message.hpp"
#include "front/rest/settings.hpp"

namespace hutch::preview {

/// A URL that starts with "http://" or "https://", in its parts.
struct Url {
  bool is_secure = false;
  http::Authority place;  ///< Its host is in lower case.
  std::string rest;       ///< The path and what follows it.

  static std::optional<Url> parse(std::string_view text);

  /// As a browser writes it, which is without the scheme's own port.
  [[nodiscard]] std::string origin() const;
};

/// The domain under which each preview has a host name of its own.
class Domain {
 public:
  /// The domain that --preview-url names, if it cannot be confused with the API. Without that flag,
  /// it is "localhost" if browsers reach the server there, and otherwise there is none.
  static Result<std::optional<Domain>> choose(const std::optional<std::string>& flag,
                                              const rest::Settings& settings);

  /// What comes before the domain in `host`, if that is under the domain. It may have a port.
  [[nodiscard]] std::optional<std::string> label_in(std::string_view host) const;

  /// The origin of the preview with this label. The port in `host`, if it has one, is used instead
  /// of the domain's, because a visitor may have come through a forwarded port.
  [[nodiscard]] std::string origin(const std::string& label, std::string_view host = {}) const;

 private:
  explicit Domain(Url base) : base_(std::move(base)) {}

  [[nodiscard]] Result<> check_apart_from_api(const rest::Settings& settings) const;

  Url base_;  ///< Without the "*." of its host.
};

}  // namespace hutch::preview
