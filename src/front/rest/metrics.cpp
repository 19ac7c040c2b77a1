#include "front/rest/metrics.hpp"

#include <unistd.h>

#include "audit/time.hpp"
#include "base/sys/fd.hpp"
#include "policy/units.hpp"

namespace hutch::rest {
namespace {

using Usage = registry::Registry::Usage;

std::string label(const char* name, std::string_view value) {
  return name + ("=\"" + std::string(value)) + "\"";
}

std::string heading(const char* type, const std::string& name) {
  return "# TYPE " + name + " " + type + "\n";
}

std::string sample(const std::string& name, const std::string& labels, double value) {
  return name + (labels.empty() ? "" : "{" + labels + "}") + " " + policy::format_number(value) +
         "\n";
}

std::string text_of(const registry::Registry::Load& load) {
  std::string text;
  const auto add = [&](const char* type, const std::string& name, std::uint64_t value) {
    text += heading(type, name) + name + " " + std::to_string(value) + "\n";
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
  return text;
}

std::string text_of(const std::map<std::string, Usage>& tenants) {
  std::string text;
  const auto add = [&](const char* type, const std::string& name, auto figure) {
    text += heading(type, name);
    for (const auto& [tenant, usage] : tenants)
      text +=
          sample(name, label("tenant", tenant), static_cast<double>(std::invoke(figure, usage)));
  };
  add("gauge", "hutch_sessions", [](const Usage& usage) { return usage.disk.sessions; });
  add("gauge", "hutch_running_sessions", &Usage::running);
  add("gauge", "hutch_paused_sessions", &Usage::paused);
  add("gauge", "hutch_running_jobs", &Usage::jobs);
  add("gauge", "hutch_processes", &Usage::processes);
  add("gauge", "hutch_memory_bytes", &Usage::memory);
  add("gauge", "hutch_memory_limit_bytes", &Usage::reserved_memory);
  add("gauge", "hutch_disk_bytes", [](const Usage& usage) { return usage.disk.bytes; });
  add("counter", "hutch_cpu_seconds_total",
      [](const Usage& usage) { return std::chrono::duration<double>(usage.cpu).count(); });
  return text;
}

}  // namespace

void Metrics::Histogram::add(double seconds) {
  ++buckets.at(std::ranges::lower_bound(kBounds, seconds) - kBounds.begin());
  sum += seconds;
}

std::string Metrics::Histogram::text(const std::string& name, const std::string& labels) const {
  std::string text;
  double count = 0;
  for (std::size_t index = 0; index < buckets.size(); ++index) {
    count += static_cast<double>(buckets.at(index));
    const std::string bound =
        index < kBounds.size() ? policy::format_number(kBounds.at(index)) : "+Inf";
    text += sample(name + "_bucket", labels + "," + label("le", bound), count);
  }
  return text + sample(name + "_sum", labels, sum) + sample(name + "_count", labels, count);
}

void Metrics::count_request(const std::string& route, int status,
                            std::chrono::microseconds duration) {
  const std::string labels = label("route", route);
  const double seconds = std::chrono::duration<double>(duration).count();
  const std::scoped_lock lock(mutex_);
  ++counters_["hutch_requests_total"][labels + "," + label("status", std::to_string(status))];
  counters_["hutch_request_seconds_total"][labels] += seconds;
  histograms_["hutch_request_duration_seconds"][labels].add(seconds);
}

bool Metrics::is_new_job(std::string name) {
  constexpr std::size_t kRemembered = 10'000;
  const auto [place, is_new] = counted_jobs_.insert(std::move(name));
  if (is_new) job_order_.push_back(place);
  if (job_order_.size() > kRemembered) {
    counted_jobs_.erase(job_order_.front());
    job_order_.pop_front();
  }
  return is_new;
}

void Metrics::count_answer(const std::string& session, const api::Operation& operation,
                           const json::Json& answer) {
  const bool is_job = operation.result == "Job";
  const json::Json& result = is_job ? json::member(answer, "result") : answer;
  if (!json::member(result, "blocked").is_array()) return;
  const std::string tenant = label("tenant", registry::tenant_in(session));
  const json::Json& duration = json::member(result, "duration_ms");
  const std::scoped_lock lock(mutex_);
  if (is_job && !is_new_job(json::dump({session, json::member(answer, "job"), duration}))) return;
  if (duration.is_number()) {
    ++counters_["hutch_commands_total"][label("outcome", json::text(result, "outcome"))];
    histograms_["hutch_command_duration_seconds"][tenant].add(duration.get<double>() / 1000);
  }
  for (const json::Json& denial : json::member(result, "blocked")) {
    const std::string layer = label("layer", json::text(denial, "layer"));
    const auto count = static_cast<double>(json::count(denial, "count"));
    counters_["hutch_blocked_total"][layer] += count;
    counters_["hutch_tenant_blocked_total"][tenant + "," + layer] += count;
  }
}

void Metrics::count_stop(const char* reason) {
  const std::scoped_lock lock(mutex_);
  ++counters_["hutch_stopped_sandboxes_total"][label("reason", reason)];
}

void Metrics::count_reload(bool worked) {
  const std::scoped_lock lock(mutex_);
  ++counters_["hutch_reloads_total"][label("result", worked ? "done" : "failed")];
}

std::string Metrics::text(registry::Registry& registry) {
  std::string text = text_of(registry.load()) + text_of(registry.usage_by_tenant());
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, series] : counters_) {
    text += heading("counter", name);
    for (const auto& [labels, value] : series) text += sample(name, labels, value);
  }
  for (const auto& [name, series] : histograms_) {
    text += heading("histogram", name);
    for (const auto& [labels, histogram] : series) text += histogram.text(name, labels);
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
