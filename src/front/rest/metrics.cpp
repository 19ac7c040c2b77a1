#include "front/rest/metrics.hpp"

#include <unistd.h>

#include "audit/time.hpp"
#include "base/sys/fd.hpp"
#include "policy/units.hpp"

namespace hutch::rest {

void Metrics::count_request(const std::string& route, int status,
                            std::chrono::microseconds duration) {
  const std::string label = "route=\"" + route + "\"";
  const std::scoped_lock lock(mutex_);
  ++counters_["hutch_requests_total"][label + ",status=\"" + std::to_string(status) + "\""];
  counters_["hutch_request_seconds_total"][label] +=
      std::chrono::duration<double>(duration).count();
}

void Metrics::count_command(const json::Json& result) {
  const std::scoped_lock lock(mutex_);
  ++counters_["hutch_commands_total"]["outcome=\"" + json::text(result, "outcome") + "\""];
  for (const json::Json& denial : json::member(result, "blocked")) {
    counters_["hutch_blocked_total"]["layer=\"" + json::text(denial, "layer") + "\""] +=
        static_cast<double>(json::count(denial, "count"));
  }
}

std::string Metrics::text(const registry::Registry::Load& load) {
  std::string text;
  const auto add = [&](const char* type, const std::string& name, std::uint64_t value) {
    text += "# TYPE " + name + " " + type + "\n" + name + " " + std::to_string(value) + "\n";
  };
  add("gauge", "hutch_sandboxes", load.sandboxes);
  add("gauge", "hutch_running_commands", load.commands);
  add("gauge", "hutch_reserved_memory_bytes", load.memory);
  if (load.pool) {
    add("gauge", "hutch_pool_size", load.pool->size);
    add("gauge", "hutch_pool_ready", load.pool->ready);
    add("counter", "hutch_pool_hits_total", load.pool->hits);
    add("counter", "hutch_pool_misses_total", load.pool->misses);
    add("counter", "hutch_pool_failures_total", load.pool->failures);
  }
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, series] : counters_) {
    text.append("# TYPE ").append(name).append(" counter\n");
    for (const auto& [labels, value] : series)
      text.append(name).append("{").append(labels).append("} ").append(
          policy::format_number(value)) += '\n';
  }
  return text;
}

void log_event(const char* event, const json::Json& details) {
  json::Json line{{"time", audit::to_timestamp(audit::now())}, {"event", event}};
  line.update(details);
  (void)sys::write_all(STDERR_FILENO, json::dump(line) + "\n", {});
}

void log_pool_failure(const Error& error) {
  log_event("pool_failure", {{"code", to_string(error.code)}, {"message", error.message}});
}

}  // namespace hutch::rest
