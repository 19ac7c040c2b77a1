#pragma once

#include "host/step.hpp"
#include "hutch/host.hpp"

namespace hutch::host {

struct SetupRequest {
  std::string user;  ///< Who will run hutch; empty for root alone.
  std::string home;  ///< Their HUTCH_HOME, if not the default.
  std::uint32_t volumes = 0;
  std::uint64_t volume_size = 0;
  Isolation isolation = Isolation::Namespaces;
};

/// What this host still needs. It changes nothing.
Result<std::vector<Step>> plan_setup(const Host& host, const SetupRequest& request);

}  // namespace hutch::host
