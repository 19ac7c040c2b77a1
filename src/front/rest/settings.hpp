#pragma once

#include "service/registry/registry.hpp"

namespace hutch::rest {

/// What the operator chose.
struct Settings {
  Host host;

  /// Reads the operator's policy and the tenants, at the start and at each SIGHUP.
  std::function<Result<std::shared_ptr<const registry::Directory>>()> read_directory;
  std::string listen;
  std::string token;
  std::string certificate_file, key_file;
  std::vector<std::string> hosts;    ///< Names that clients may call it by, besides its address.
  std::vector<std::string> origins;  ///< Pages that may call it.
  registry::Caps caps;
  std::optional<std::chrono::milliseconds> idle_expire;
  std::chrono::milliseconds drain = std::chrono::seconds(30);
};

}  // namespace hutch::rest
