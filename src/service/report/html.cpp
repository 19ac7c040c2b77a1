#include "base/sys/text.hpp"
#include "service/report/account.hpp"

namespace hutch::report {
namespace {

constexpr std::string_view kOpening = R"(<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --line: #8885; --soft: #777; --alarm: #d03b30; --calm: #2e8b57 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem; margin-bottom: 0 } h2 { font-size: 1.05rem; margin-top: 2rem }
small, time { color: var(--soft) } .alarm { color: var(--alarm); font-weight: 600 }
ol { list-style: none; padding: 0; margin-left: .4rem; border-left: 2px solid var(--line) }
ol > li { position: relative; padding: 0 0 1rem 1.2rem; overflow-wrap: anywhere }
ol > li::before { content: ""; position: absolute; left: -6px; top: .4rem; width: 10px; height: 10px;
                  border-radius: 50%; background: var(--calm) }
ol > li.blocked::before { background: var(--alarm) }
pre { margin: .1rem 0; white-space: pre-wrap; max-height: 14rem; overflow: auto }
</style>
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

}  // namespace

std::string to_html(const Account& account, const std::string& title, const Verdict& verdict) {
  std::string html = std::string(kOpening) + element("title", title) + element("h1", title);
  html += verdict.problem.empty()
              ? element("small",
                        "The chain of " + std::to_string(verdict.records) + " records is whole.")
              : element("p class=alarm", "The log was tampered with: " + verdict.problem);
  html += "<ul>\n";
  const std::vector<std::string> headlines = account.headlines();
  for (const std::string& line : headlines)
    html += element(&line == &headlines.back() ? "li" : "li class=alarm", line);
  html += "</ul>\n" + element("h2", "Timeline (UTC)");
  if (account.dropped > 0)
    html += element("p", std::to_string(account.dropped) + " entries are left out.");
  html += "<ol>\n";
  constexpr std::size_t kTextInAll = 3 << 20;
  for (const Moment& whole : account.moments) {
    const Moment moment = whole.within(kTextInAll / account.moments.size());
    html += (moment.denials.empty() ? "<li>" : "<li class=blocked>") +
            element("time", moment.short_time()) +
            element("small", moment.outcome.empty() ? "" : "· " + moment.outcome) +
            element("pre", moment.what);
    for (const std::string& denial : moment.denials)
      html += element("div class=alarm", "Blocked " + denial);
    for (const std::string& detail : moment.details)
      html += "<div>" + element("small", detail) + "</div>";
    html += "</li>\n";
  }
  return html + "</ol>\n</html>\n";
}

}  // namespace hutch::report
