#include "base/sys/text.hpp"
#include "embedded/report_style.hpp"
#include "service/report/account.hpp"

namespace hutch::report {
namespace {

constexpr std::string_view kOpening = R"(<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)";

constexpr std::string_view kFilters = R"(<nav aria-label="Filters">
<label><input type=radio name=filter id=overview checked> Overview</label>
<label><input type=radio name=filter id=only-blocked> Blocked</label>
<label><input type=radio name=filter id=only-commands> Commands</label>
<label><input type=radio name=filter id=only-files> Files</label>
<label><input type=radio name=filter id=only-network> Network</label>
</nav>
)";

/// Line breaks stay; other control characters are shown as escapes.
std::string escape(std::string_view text) {
  std::string html;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    for (const char letter : sys::printable(text.substr(start, end - start))) {
      const bool special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
      html += special ? "&#" + std::to_string(letter) + ";" : std::string(1, letter);
    }
    if (end < text.size()) html += '\n';
    start = end + 1;
  }
  return html;
}

std::string element(std::string_view tag, std::string_view text) {
  return "<" + std::string(tag) + ">" + escape(text) + "</" +
         std::string(tag.substr(0, tag.find(' '))) + ">\n";
}

std::string folded(const std::string& summary, const std::string& html) {
  return "<details>" + element("summary", summary) + html + "</details>\n";
}

/// One item of the timeline: a moment, with the requests that were made while it ran.
struct TimelineEntry {
  Moment moment;
  std::vector<Moment> requests;

  [[nodiscard]] std::size_t refused() const {
    return std::ranges::count_if(requests, [](const Moment& one) { return !one.denials.empty(); });
  }
  [[nodiscard]] bool is_blocked() const { return !moment.denials.empty() || refused() > 0; }
};

std::vector<TimelineEntry> entries_of(const std::deque<Moment>& moments) {
  constexpr std::size_t kTextInAll = 3 << 20;
  std::map<std::uint64_t, std::vector<Moment>> by_command;
  for (const Moment& moment : moments) {
    if (moment.subject == "command") by_command[moment.command];
  }
  std::vector<TimelineEntry> entries;
  for (const Moment& whole : moments) {
    Moment moment = whole.within(kTextInAll / moments.size());
    const auto command = by_command.find(moment.command);
    if (moment.subject == "network" && command != by_command.end()) {
      command->second.push_back(std::move(moment));
    } else {
      entries.push_back({std::move(moment)});
    }
  }
  for (TimelineEntry& entry : entries) {
    if (entry.moment.subject == "command") entry.requests.swap(by_command[entry.moment.command]);
  }
  // A command is logged at its end, and shown at its start.
  std::ranges::stable_sort(entries, {},
                           [](const TimelineEntry& entry) { return entry.moment.time; });
  return entries;
}

std::string denials_html(const std::vector<std::string>& denials) {
  constexpr std::size_t kMostUnfolded = 5;
  std::array<std::string, 2> parts;
  for (std::size_t index = 0; index < denials.size(); ++index)
    parts[index < kMostUnfolded ? 0 : 1] += element("div class=alarm", "Blocked " + denials[index]);
  if (parts[1].empty()) return parts[0];
  return parts[0] + folded(std::to_string(denials.size() - kMostUnfolded) + " more", parts[1]);
}

std::string requests_html(const TimelineEntry& entry) {
  if (entry.requests.empty()) return {};
  std::string html;
  for (const Moment& request : entry.requests) {
    html += request.denials.empty()
                ? element("div", request.what + " · " + request.outcome)
                : element("div class=alarm", "Blocked " + request.what + ": " + request.denials[0]);
  }
  const std::size_t refused = entry.refused();
  return folded(plural(entry.requests.size(), "request") + " while it ran" +
                    (refused > 0 ? ", " + std::to_string(refused) + " of them refused" : ""),
                html);
}

std::string entry_html(const TimelineEntry& entry) {
  const Moment& moment = entry.moment;
  const auto denied_by = [&](std::string_view layer) {
    return std::ranges::any_of(
        moment.denials, [&](const std::string& denial) { return denial.starts_with(layer); });
  };
  std::string html = "<li class=\"entry " + moment.subject +
                     (!entry.requests.empty() || denied_by("network:") ? " network" : "") +
                     (denied_by("filesystem:") ? " file" : "") + (moment.failed ? " failed" : "") +
                     (entry.is_blocked() ? " blocked" : "") + "\">" +
                     element("time", moment.short_time()) +
                     element("small", moment.outcome.empty() ? "" : "· " + moment.outcome) +
                     element("pre", moment.what) + denials_html(moment.denials);
  std::string details;
  for (const std::string& detail : moment.details)
    details += "<div>" + element("small", detail) + "</div>";
  constexpr std::size_t kMostUnfolded = 3;
  html += moment.details.size() > kMostUnfolded
              ? folded(plural(moment.details.size(), "detail"), details)
              : details;
  return html + requests_html(entry) + "</li>\n";
}

std::string count_of(std::span<const TimelineEntry> entries) {
  std::vector<std::string> parts;
  std::size_t others = entries.size();
  for (const auto& [subject, noun] :
       {std::pair{"command", "command"}, {"file", "file transfer"}, {"network", "request"}}) {
    const auto number = std::ranges::count_if(
        entries,
        [&wanted = subject](const TimelineEntry& one) { return one.moment.subject == wanted; });
    if (number > 0) parts.push_back(plural(number, noun));
    others -= number;
  }
  if (others > 0) parts.push_back(plural(others, "other event"));
  return sys::join(parts, ", ");
}

/// In a long log, each run of entries that are alike is folded. The entries just before a blocked
/// one stay in view, since they are the likeliest to explain it.
std::string timeline_html(const std::vector<TimelineEntry>& entries) {
  constexpr std::size_t kShortLog = 25;
  constexpr std::size_t kShortestFold = 4;
  constexpr std::size_t kLeadUp = 2;
  std::string html;
  for (std::span rest(entries); !rest.empty();) {
    const bool is_blocked = rest.front().is_blocked();
    const std::size_t alike =
        std::ranges::find(rest, !is_blocked, &TimelineEntry::is_blocked) - rest.begin();
    const std::size_t shown_first = is_blocked ? std::min(alike, kShortLog) : 0;
    const std::size_t shown_last =
        !is_blocked && alike < rest.size() ? std::min(alike, kLeadUp) : 0;
    const std::span middle = rest.subspan(shown_first, alike - shown_first - shown_last);
    const auto each = [](std::span<const TimelineEntry> some) {
      std::string items;
      for (const TimelineEntry& entry : some) items += entry_html(entry);
      return items;
    };
    const auto failed =
        std::ranges::count_if(middle, [](const auto& one) { return one.moment.failed; });
    const std::string label =
        is_blocked ? "More that was blocked: " + count_of(middle)
                   : "Nothing blocked: " + count_of(middle) +
                         (failed > 0 ? "; " + std::to_string(failed) + " failed" : "");
    html += each(rest.first(shown_first));
    html += entries.size() <= kShortLog || middle.size() < kShortestFold
                ? each(middle)
                : std::string(is_blocked ? "<li class=\"fold blocked\">" : "<li class=fold>") +
                      folded(label, "<ol>" + each(middle) + "</ol>") + "</li>\n";
    html += each(rest.subspan(alike - shown_last, shown_last));
    rest = rest.subspan(alike);
  }
  return html;
}

}  // namespace

std::string to_html(const Account& account, const std::string& title, const Verdict& verdict) {
  std::string html = std::string(kOpening) + "<style>\n" +
                     std::string(embedded::kReportStyle[0].second) + "</style>\n" +
                     element("title", title) + element("h1", title);
  html += verdict.problem.empty()
              ? element("small",
                        "The chain of " + std::to_string(verdict.records) + " records is whole.")
              : element("p class=alarm", "The log was tampered with: " + verdict.problem);
  html += "<ul>\n";
  for (const std::string& line : account.headlines())
    html += element(line.ends_with(" stopped") ? "li class=alarm" : "li", line);
  html += "</ul>\n";
  html += element("h2", "Timeline (UTC)") + std::string(kFilters);
  if (account.dropped > 0)
    html += element("p", std::to_string(account.dropped) + " entries are left out.");
  return html + "<ol>\n" + timeline_html(entries_of(account.moments)) + "</ol>\n</html>\n";
}

}  // namespace hutch::report
