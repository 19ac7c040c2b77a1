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

std::vector<std::string> texts(const Json& list) {
  std::vector<std::string> found;
  for (const Json& item : list) found.push_back(item.is_string() ? item.get<std::string>() : "");
  return found;
}

std::string command_of(const Json& started) {
  return "$ " + shell::line_of(text(started, "line"), texts(member(started, "argv")));
}

/// A command's record names a user only if its caller chose one.
std::vector<std::string> user_lines(const Json& started) {
  const std::string user = text(started, "user");
  if (user.empty()) return {};
  return {"as the user " + user};
}

std::string describe_denial(const Json& denial) {
  const std::uint64_t times = count(denial, "count");
  return std::string(sys::trim(text(denial, "layer") + ": " + text(denial, "action") + " " +
                               text(denial, "target"))) +
         (times > 1 ? " (" + plural(times, "time") + ")" : "");
}

Moment other_moment(const Json& record) {
  const std::string event = text(record, "event");
  Moment moment{text(record, "time")};
  if (event == "file" || event == "network") moment.subject = event;
  if (event == "denial") {
    moment.what = "the application's " + text(record, "layer");
    for (const Json& denial : denials_in(record)) {
      moment.denials.push_back(describe_denial(denial));
      if (!text(denial, "hint").empty()) moment.details.push_back(text(denial, "hint"));
    }
  } else if (event == "file") {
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
    moment.what = "the log is full for " + describe_share(text(record, "kind")) +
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
  const bool shown = filter_.passes(record);
  summary_.add(record, shown);
  if (event == "command_started") {
    running_[count(record, "seq")] = record;
    return;
  }
  if (event == "rotation") return;
  Moment moment = event == "command_ended" ? command_ended(record) : other_moment(record);
  if (!shown) return;
  // A request does not say whose it is. A refused one must not be put down to an innocent command.
  if (event == "network" && (moment.denials.empty() ? !running_.empty() : running_.size() == 1))
    moment.command = running_.rbegin()->first;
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

Moment Account::command_ended(const Json& record) {
  const auto running = running_.extract(count(record, "started"));
  const Json& started = running ? running.mapped() : member(record, "start");
  Moment moment{text(started.is_object() ? started : record, "time"),
                started.is_object() ? command_of(started) : "$ ?"};
  const std::string outcome = text(record, "outcome");
  moment.outcome = (outcome == "exited" ? "" : outcome + ", ") + "exit " +
                   std::to_string(count(record, "exit_code")) + ", " +
                   std::to_string(count(record, "duration_us") / 1000) + " ms, " +
                   policy::approximate_size(count(record, "peak_memory_bytes"));
  moment.details = user_lines(started);
  moment.subject = "command";
  moment.command = count(record, "started");
  moment.failed = count(record, "exit_code") != 0;
  std::vector<std::string> programs;
  for (const Json& activity : member(record, "activity")) {
    const std::string target = text(activity, "target");
    if (text(activity, "kind") == "ran") programs.push_back(sys::name_of(target));
    if (text(activity, "kind") == "read") moment.details.push_back("read " + in_workspace(target));
  }
  if (!programs.empty()) moment.details.push_back("ran " + sys::join(programs, ", "));
  for (const Json& denial : denials_in(record)) moment.denials.push_back(describe_denial(denial));
  return moment;
}

void Account::add_unfinished() {
  unfinished_ = running_.size();
  for (const auto& [number, started] : std::exchange(running_, {})) {
    if (!filter_.passes(started)) continue;
    const Moment moment{.time = text(started, "time"),
                        .what = command_of(started),
                        .outcome = "no end recorded",
                        .details = user_lines(started),
                        .subject = "command",
                        .command = number};
    moments.push_back(moment.within(kLargestMoment));
  }
}

Moment Moment::within(std::size_t bytes) const {
  // Each line costs a little besides its text.
  constexpr std::size_t kPerLine = 16;
  const auto cut = [](const std::string& text, std::size_t most) {
    return text.size() <= most ? text : text.substr(0, most) + "...";
  };
  Moment small{time, cut(what, bytes / 2), outcome, {}, {}, kind, subject, command, failed};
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
