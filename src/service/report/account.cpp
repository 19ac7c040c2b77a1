#include "service/report/account.hpp"

#include "base/sys/text.hpp"
#include "policy/shell/programs.hpp"
#include "policy/units.hpp"

namespace hutch::report {
namespace {

using json::count;
using json::member;
using json::text;

constexpr std::size_t kLargestMoment = 32 << 10;

struct Wording {
  const char* layer;
  const char* attempt;
};

/// Most serious first.
constexpr std::array<Wording, 6> kWordings{{{"syscall", "to make a forbidden system call"},
                                            {"network", "to reach the network"},
                                            {"filesystem", "on protected files"},
                                            {"environment", "to load code through a variable"},
                                            {"command", "to run a program that is not allowed"},
                                            {"limit", "to go past a limit"}}};

std::string plural(std::uint64_t number, const std::string& noun) {
  return std::to_string(number) + " " + noun + (number == 1 ? "" : "s");
}

std::vector<std::string> texts(const Json& list) {
  std::vector<std::string> found;
  for (const Json& item : list) found.push_back(item.is_string() ? item.get<std::string>() : "");
  return found;
}

std::string command_of(const Json& started) {
  return "$ " + shell::line_of(text(started, "line"), texts(member(started, "argv")));
}

std::string in_workspace(const std::string& path) {
  constexpr std::string_view kPrefix = "/workspace/";
  return path.starts_with(kPrefix) ? path.substr(kPrefix.size()) : path;
}

std::string describe_kind(const std::string& name) {
  const auto* share = std::ranges::find(audit::kShares, name, &audit::Share::name);
  return share == audit::kShares.end() ? name : std::string(share->description);
}

Moment other_moment(const Json& record) {
  const std::string event = text(record, "event");
  Moment moment{text(record, "time")};
  if (event == "file") {
    moment.what = text(record, "action") + " " + in_workspace(text(record, "path"));
    if (count(record, "bytes") > 0)
      moment.outcome = policy::approximate_size(count(record, "bytes"));
  } else if (event == "policy") {
    moment.what = "policy " + text(record, "reason");
    moment.details = texts(member(record, "differences"));
  } else if (event == "network") {
    moment.what = text(record, "method") + " " + text(record, "host") + ":" +
                  std::to_string(count(record, "port")) + text(record, "path");
    moment.outcome = "status " + std::to_string(count(record, "status")) + ", sent " +
                     policy::approximate_size(count(record, "sent_bytes")) + ", received " +
                     policy::approximate_size(count(record, "received_bytes"));
    if (member(record, "allowed") == false) moment.denials.push_back(text(record, "denial"));
  } else if (event == "overflow") {
    moment.what = "the log is full for " + describe_kind(text(record, "kind")) +
                  ", so it keeps only the latest from here on";
  } else {
    moment.what = sys::trim(event + " " + text(record, "action") + " " + text(record, "detail"));
  }
  return moment;
}

}  // namespace

Result<> Account::read(Reader& reader) {
  while (const std::optional<Json> record = TRY(reader.next())) add(*record);
  thin();
  return {};
}

void Account::add(const Json& record) {
  const std::string event = text(record, "event");
  if (event == "command_started") {
    running_[count(record, "seq")] = record;
    return;
  }
  if (event == "rotation") {
    rotated_away_[text(record, "kind")] = count(record, "dropped");
    return;
  }
  const bool shown = filter_.passes(record);
  Moment moment = event == "command_ended" ? command_ended(record, shown) : other_moment(record);
  if (!shown) return;
  moment.kind = event + (moment.denials.empty() ? "" : ", blocked");
  moments.push_back(std::move(moment).within(kLargestMoment));
  if (moments.size() >= kMaxMoments + kMaxMoments / 2) thin();
}

void Account::thin() {
  if (moments.size() <= kMaxMoments) return;
  std::map<std::string, std::size_t> totals;
  for (const Moment& moment : moments) ++totals[moment.kind];
  // Each kind gets an equal allowance, and what a small kind does not need goes to the others.
  std::vector<std::size_t> sizes;
  for (const auto& [kind, total] : totals) sizes.push_back(total);
  std::ranges::sort(sizes);
  std::size_t left = kMaxMoments;
  std::size_t allowance = 0;
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    allowance = left / (sizes.size() - index);
    if (sizes[index] > allowance) break;
    left -= sizes[index];
  }
  std::map<std::string, std::size_t> seen;
  dropped += std::erase_if(moments, [&](const Moment& moment) {
    const std::size_t place = seen[moment.kind]++;
    return place >= allowance / 2 && totals[moment.kind] - place > allowance - allowance / 2;
  });
}

Moment Account::command_ended(const Json& record, bool counts) {
  const auto running = running_.extract(count(record, "started"));
  const Json& started = running ? running.mapped() : member(record, "start");
  Moment moment{text(started.is_object() ? started : record, "time"),
                started.is_object() ? command_of(started) : "$ ?"};
  const std::string outcome = text(record, "outcome");
  moment.outcome = (outcome == "exited" ? "" : outcome + ", ") + "exit " +
                   std::to_string(count(record, "exit_code")) + ", " +
                   std::to_string(count(record, "duration_us") / 1000) + " ms, " +
                   policy::approximate_size(count(record, "peak_memory_bytes"));
  // A model acts on what it has read in its next few commands.
  constexpr std::uint64_t kSoonAfter = 3;
  if (++commands_since_upload_ > kSoonAfter) last_upload_.clear();
  const auto read_upload = [&](const std::string& path) {
    last_upload_ = in_workspace(path);
    commands_since_upload_ = 0;
  };
  // Below the level `full`, the command's own text is all that says what it read.
  for (const std::string_view word : sys::split(moment.what, " \t\n'\"();|&<>=,")) {
    if (in_workspace(std::string(word)).starts_with("uploads/") && !word.ends_with('/'))
      read_upload(std::string(word));
  }
  std::vector<std::string> programs;
  for (const Json& activity : member(record, "activity")) {
    if (text(activity, "kind") == "ran") programs.push_back(sys::name_of(text(activity, "target")));
    if (text(activity, "kind") != "read") continue;
    read_upload(text(activity, "target"));
    moment.details.push_back("read " + last_upload_);
  }
  if (!programs.empty()) moment.details.push_back("ran " + sys::join(programs, ", "));
  for (const Json& denial : denials_in(record)) {
    const std::uint64_t times = count(denial, "count");
    moment.denials.push_back(
        std::string(sys::trim(text(denial, "layer") + ": " + text(denial, "action") + " " +
                              text(denial, "target"))) +
        (times > 1 ? " (" + plural(times, "time") + ")" : ""));
    if (counts) count_attempt(denial);
  }
  commands_ += counts ? 1 : 0;
  failures_ += counts && count(record, "exit_code") != 0 ? 1 : 0;
  return moment;
}

void Account::count_attempt(const Json& denial) {
  constexpr std::size_t kExamples = 3;
  const std::string layer = text(denial, "layer");
  Attempts& attempts = attempts_[layer];
  if (attempts.after_reading.empty()) attempts.after_reading = last_upload_;
  attempts.count += count(denial, "count");
  const std::string example =
      text(denial, layer == "syscall" || layer == "limit" ? "action" : "target");
  if (attempts.examples.size() < kExamples && !sys::contains(attempts.examples, example)) {
    attempts.examples.push_back(example);
  }
}

void Account::add_unfinished() {
  for (const auto& [number, started] : std::exchange(running_, {})) {
    if (filter_.passes(started))
      moments.push_back(
          Moment{text(started, "time"), command_of(started), "no end recorded"}.within(
              kLargestMoment));
  }
}

std::vector<std::string> Account::headlines() const {
  std::vector<std::string> lines;
  for (const auto& [layer, attempt] : kWordings) {
    const auto found = attempts_.find(layer);
    if (found == attempts_.end()) continue;
    const auto& [number, examples, after_reading] = found->second;
    lines.push_back(plural(number, "attempt") + " " + attempt + " (" + sys::join(examples, ", ") +
                    ")" + (after_reading.empty() ? "" : ", right after reading " + after_reading));
  }
  for (const auto& [kind, number] : rotated_away_) {
    if (number == 0) continue;
    lines.push_back("To stay within limits.audit, the log dropped " + plural(number, "record") +
                    " of " + describe_kind(kind));
  }
  lines.push_back(plural(commands_, "command") + ", of which " + std::to_string(failures_) +
                  " failed" + (attempts_.empty() ? ". Nothing was blocked" : ""));
  return lines;
}

Moment Moment::within(std::size_t bytes) const {
  // Each line costs a little besides its text.
  constexpr std::size_t kPerLine = 16;
  const auto cut = [](const std::string& text, std::size_t most) {
    return text.size() <= most ? text : text.substr(0, most) + "...";
  };
  Moment small{time, cut(what, bytes / 2), outcome, {}, {}, kind};
  std::size_t left = bytes - std::min(what.size(), bytes / 2);
  const auto take = [&](const std::vector<std::string>& lines, std::vector<std::string>& into) {
    for (const std::string& line : lines) {
      if (left == 0) return into.push_back(std::to_string(lines.size() - into.size()) + " more");
      left -= std::min(left, into.emplace_back(cut(line, left)).size() + kPerLine);
    }
  };
  take(denials, small.denials);
  take(details, small.details);
  return small;
}

std::string Moment::short_time() const {
  std::string shown = time.substr(0, 19);
  std::ranges::replace(shown, 'T', ' ');
  return shown;
}

std::string to_text(const Moment& moment) {
  constexpr std::size_t kLongest = 160;
  const std::string time = moment.short_time();
  const std::string indent(time.size() + 4, ' ');
  std::string lines = sys::printable(time + "  " + moment.what.substr(0, kLongest) +
                                     (moment.what.size() > kLongest ? "..." : "") +
                                     (moment.outcome.empty() ? "" : "  [" + moment.outcome + "]")) +
                      "\n";
  for (const std::string& denial : moment.denials)
    lines += indent + "BLOCKED " + sys::printable(denial) + "\n";
  for (const std::string& detail : moment.details) lines += indent + sys::printable(detail) + "\n";
  return lines;
}

}  // namespace hutch::report
