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
  const auto gauge = [&](const std::string& name, std::uint64_t value) {
    text += "# TYPE " + name + " gauge\n" + name + " " + std::to_string(value) + "\n";
  };
  gauge("hutch_sandboxes", load.sandboxes);
  gauge("hutch_running_commands", load.commands);
  gauge("hutch_reserved_memory_bytes", load.memory);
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

}  // namespace hutch::rest
