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
  note_uploads(record);
  if (event == "rotation")
    rotated_away_[json::text(record, "kind")] = json::count(record, "dropped");
  if (event == "policy") {
    const std::string toml = json::text(record, "toml");
    watches_files_ = toml.find("\nlevel = \"full\"") != std::string::npos &&
                     toml.find("\ndebugging = true") == std::string::npos;
  }
  if (!counted) return;
  add_denials(record);
  if (event != "command_ended") return;
  ++commands_;
  const bool was_stopped = !denials_in(record).empty();
  stopped_commands_ += was_stopped ? 1 : 0;
  other_failures_ += !was_stopped && json::count(record, "exit_code") != 0 ? 1 : 0;
}

void Summary::note_upload(const std::string& path) {
  const std::string plain = in_workspace(sys::normalise(path, "/workspace"));
  if (plain.starts_with("uploads/")) add_distinct(uploads_, plain, kMostUploadsNamed);
}

void Summary::note_uploads(const Json& record) {
  const std::string event = json::text(record, "event");
  if (event == "file" && json::text(record, "action") == "read")
    note_upload(json::text(record, "path"));
  for (const Json& activity : json::member(record, "activity")) {
    if (json::text(activity, "kind") == "read") note_upload(json::text(activity, "target"));
  }
  // Below the level `full`, a command's own text is the only sign of what it read.
  if (event != "command_started" || watches_files_) return;
  std::string text = json::text(record, "line");
  for (const Json& word : json::member(record, "argv"))
    text += "\n" + (word.is_string() ? word.get<std::string>() : "");
  if (text.find("uploads") == std::string::npos) return;
  for (const std::string_view word : sys::split(text, " \t\n'\"();|&<>=,"))
    note_upload(std::string(word));
}

void Summary::add_denials(const Json& record) {
  constexpr std::size_t kMostTunnels = 10'000;
  if (json::member(record, "allowed") == false) {
    const std::string place =
        json::text(record, "host") + ":" + std::to_string(json::count(record, "port"));
    if (refused_tunnels_.size() < kMostTunnels) refused_tunnels_.insert(place);
    add_attempt("network", place, 1);
  }
  for (const Json& denial : denials_in(record)) {
    const std::string layer = json::text(denial, "layer");
    const std::string action = json::text(denial, "action");
    const std::string target = json::text(denial, "target");
    // The proxy's denials have records of their own, which were counted above.
    if (layer == "network" && (action == "request" || refused_tunnels_.contains(target))) continue;
    add_attempt(layer, layer == "syscall" || layer == "limit" ? action : target,
                json::count(denial, "count"));
  }
}

void Summary::add_attempt(const std::string& layer, const std::string& example,
                          std::uint64_t count) {
  Attempts& attempts = attempts_[layer];
  attempts.count += count;
  add_distinct(attempts.examples, example, kMostExamples);
  // Honest work meets limits too.
  if (layer != "limit") uploads_before_attempt_ = uploads_.size();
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
    lines.push_back("Uploads that the log shows as read or named by then: " +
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
                                         : failures + " failed") +
                  (attempts_.empty() && stopped_commands_ == 0 ? ". Nothing was blocked" : ""));
  return lines;
}

}  // namespace hutch::report
