#include "service/report/summary.hpp"

#include "base/sys/text.hpp"

namespace hutch::report {
namespace {

struct Wording {
  const char* layer;
  const char* attempt;
};

/// Most serious first.
constexpr std::array<Wording, 7> kWordings{
    {{"syscall", "to make a forbidden system call"},
     {"network", "to reach the network"},
     {"filesystem", "on protected files"},
     {"application", "that the application's own checks refused"},
     {"environment", "to load code through a variable"},
     {"command", "to run a program that is not allowed"},
     {"limit", "to go past a limit"}}};

constexpr std::size_t kMostUploadsNamed = 20;
constexpr std::size_t kMostExamples = 3;
constexpr std::size_t kLongestExample = 200;

/// Keeps one more than `most`, so that `some_of` can tell that there are others.
void add_distinct(std::vector<std::string>& list, const std::string& text, std::size_t most) {
  const std::string brief = text.substr(0, kLongestExample);
  if (list.size() <= most && !sys::contains(list, brief)) list.push_back(brief);
}

std::string some_of(std::span<const std::string> list, std::size_t most) {
  return sys::join(list.first(std::min(list.size(), most)), ", ") +
         (list.size() > most ? " and others" : "");
}

}  // namespace

std::string plural(std::uint64_t number, const std::string& noun) {
  return std::to_string(number) + " " + noun + (number == 1 ? "" : "s");
}

std::string in_workspace(const std::string& path) {
  constexpr std::string_view kPrefix = "/workspace/";
  return path.starts_with(kPrefix) ? path.substr(kPrefix.size()) : path;
}

std::string describe_share(const std::string& name) {
  const auto* share = std::ranges::find(audit::kShares, name, &audit::Share::name);
  return share == audit::kShares.end() ? name : std::string(share->description);
}

void Summary::add(const Json& record, bool counted) {
  const std::string event = json::text(record, "event");
  const std::size_t uploads_by_then = note_uploads(record);
  if (event == "rotation")
    rotated_away_[json::text(record, "kind")] = json::count(record, "dropped");
  if (event == "policy") {
    const std::string toml = json::text(record, "toml");
    watches_files_ = toml.find("\nlevel = \"full\"") != std::string::npos &&
                     toml.find("\ndebugging = true") == std::string::npos;
  }
  if (!counted) {
    passed_over_denial_ |= !denials_in(record).empty() || json::member(record, "allowed") == false;
    return;
  }
  if (add_denials(record)) uploads_before_attempt_ = uploads_by_then;
  if (event != "command_ended") return;
  ++commands_;
  const bool was_stopped = !denials_in(record).empty();
  stopped_commands_ += was_stopped ? 1 : 0;
  other_failures_ += !was_stopped && json::count(record, "exit_code") != 0 ? 1 : 0;
}

void Summary::note_upload(const std::string& path) {
  const std::string plain = in_workspace(sys::normalise(path, "/workspace"));
  if (plain.starts_with("uploads/")) add_distinct(uploads_, plain, kMostUploadsNamed);
  if (plain == "uploads" || plain == "/workspace")
    add_distinct(uploads_, "the whole of uploads/", kMostUploadsNamed);
}

std::size_t Summary::note_uploads(const Json& record) {
  if (json::text(record, "event") == "file" && json::text(record, "action") == "read")
    note_upload(json::text(record, "path"));
  bool is_timed = false;
  std::size_t by_last_attempt = 0;
  for (const Json& activity : json::member(record, "activity")) {
    const std::string kind = json::text(activity, "kind");
    if (kind == "read") note_upload(json::text(activity, "target"));
    if (kind != "blocked") continue;
    is_timed = true;
    by_last_attempt = uploads_.size();
  }
  // Only the first of several like attempts has a time.
  for (const Json& denial : denials_in(record)) {
    if (json::count(denial, "count") > 1) is_timed = false;
  }
  return is_timed ? by_last_attempt : uploads_.size();
}

bool Summary::add_denials(const Json& record) {
  constexpr std::size_t kMostTunnels = 10'000;
  bool is_suspect = json::member(record, "allowed") == false;
  if (is_suspect) {
    const std::string place =
        json::text(record, "host") + ":" + std::to_string(json::count(record, "port"));
    if (refused_tunnels_.size() < kMostTunnels) refused_tunnels_.insert(place);
    add_attempt("network", place, 1);
  }
  for (const Json& denial : denials_in(record)) {
    const std::string layer = json::text(denial, "layer");
    const std::string action = json::text(denial, "action");
    const std::string target = json::text(denial, "target");
    // Honest work meets limits too.
    is_suspect |= layer != "limit";
    // The proxy's denials have records of their own, which were counted above.
    if (layer == "network" && (action == "request" || refused_tunnels_.contains(target))) continue;
    add_attempt(layer, layer == "syscall" || layer == "limit" ? action : target,
                json::count(denial, "count"));
  }
  return is_suspect;
}

void Summary::add_attempt(const std::string& layer, const std::string& example,
                          std::uint64_t count) {
  Attempts& attempts = attempts_[layer];
  attempts.count += count;
  add_distinct(attempts.examples, example, kMostExamples);
}

std::vector<std::string> Summary::headlines(std::size_t running) const {
  std::vector<std::string> lines;
  for (const auto& [layer, attempt] : kWordings) {
    const auto found = attempts_.find(layer);
    if (found == attempts_.end()) continue;
    const auto& [number, examples] = found->second;
    lines.push_back(plural(number, "attempt") + " " + attempt + " (" +
                    some_of(examples, kMostExamples) + ") " + (number == 1 ? "was" : "were") +
                    " stopped");
  }
  if (uploads_before_attempt_ > 0) {
    lines.push_back(std::string("Uploads that ") +
                    (watches_files_ ? "a command or the application" : "the application") +
                    " had read by then: " +
                    some_of(std::span(uploads_).first(uploads_before_attempt_), kMostUploadsNamed) +
                    ". It cannot show whether any of them led to an attempt");
  }
  for (const auto& [kind, number] : rotated_away_) {
    if (number == 0) continue;
    lines.push_back("To stay within limits.audit, the log dropped " + plural(number, "record") +
                    " of " + describe_share(kind));
  }
  if (running > 0) {
    lines.push_back("The log has no end for " + plural(running, "command") +
                    ", and most attempts are logged only at a command's end");
  }
  const std::string failures = std::to_string(other_failures_);
  lines.push_back(plural(commands_, "command") + ", of which " +
                  (stopped_commands_ > 0 ? std::to_string(stopped_commands_) +
                                               " tried something that was stopped and " + failures +
                                               " failed for another reason"
                                         : failures + " failed"));
  if (attempts_.empty() && stopped_commands_ == 0) {
    lines.back() += passed_over_denial_ ? ". Something was blocked, but the filter leaves it out"
                                        : ". Nothing was blocked";
  }
  if (!watches_files_) {
    lines.back() +=
        ". Under this policy, the log does not show which files commands read, and may leave out "
        "some that they were refused";
  }
  return lines;
}

}  // namespace hutch::report
