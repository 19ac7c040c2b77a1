#pragma once

#include "service/json/json.hpp"
#include "service/registry/registry.hpp"

namespace hutch::rest {

/// Counters in Prometheus's text format. It is thread-safe. No label comes from a client.
class Metrics {
 public:
  void count_request(const std::string& route, int status, std::chrono::microseconds duration);
  void count_command(const json::Json& result);
  [[nodiscard]] std::string text(const registry::Registry::Load& load);

 private:
  std::mutex mutex_;
  std::map<std::string, std::map<std::string, double>> counters_;  ///< By name, then by labels.
};

/// One line of JSON on standard error.
void log_event(const char* event, const json::Json& details);
void log_pool_failure(const Error& error);

}  // namespace hutch::rest
