#pragma once

#include <deque>

#include "service/api/operation.hpp"

namespace hutch::rest {

/// Figures in Prometheus's text format. It is thread-safe. No label comes from a client.
class Metrics {
 public:
  void count_request(const std::string& route, int status, std::chrono::microseconds duration);

  /// Counts the command, the cell or the ended job that an answer tells of, if there is one.
  void count_answer(const std::string& session, const api::Operation& operation,
                    const json::Json& answer);
  void count_stop(const char* reason);
  void count_reload(bool worked);
  [[nodiscard]] std::string text(registry::Registry& registry);

 private:
  /// In seconds. The last bucket has no bound.
  static constexpr std::array kBounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,  0.1,  0.25,
                                      0.5,   1.0,    2.5,   10.0, 30.0,  120.0, 600.0};

  struct Histogram {
    std::array<std::uint64_t, kBounds.size() + 1> buckets{};
    double sum = 0;

    void add(double seconds);
    [[nodiscard]] std::string text(const std::string& name, const std::string& labels) const;
  };

  /// A job's end can be read many times. This says whether it is the first.
  bool is_new_job(std::string name);

  std::mutex mutex_;
  // These are by name, and then by labels.
  std::map<std::string, std::map<std::string, double>> counters_;
  std::map<std::string, std::map<std::string, Histogram>> histograms_;
  std::set<std::string> counted_jobs_;
  std::deque<std::set<std::string>::iterator> job_order_;
};

/// One line of JSON on standard error.
void log_event(const char* event, const json::Json& details);
void log_pool_failure(const Error& error);

}  // namespace hutch::rest
