#include <thread>

#include "audit/time.hpp"
#include "base/sys/text.hpp"
#include "front/cli/options.hpp"
#include "front/cli/session.hpp"
#include "policy/units.hpp"
#include "service/report/account.hpp"

namespace hutch::cli {
namespace {

struct AuditOptions {
  std::optional<std::string> html, since;
  report::Filter filter;
  bool check = false;
  bool follow = false;
};

Result<int> check_log(const Session& session, const Context& context) {
  const report::Verdict verdict = TRY(report::check_chain(session));
  const bool whole = verdict.problem.empty();
  TRY(context.report({{"ok", whole},
                      {"records", verdict.records},
                      {"torn_lines", verdict.torn},
                      {"dropped", verdict.dropped},
                      {"head", verdict.head},
                      {"problem", verdict.problem}},
                     whole ? "ok: " + std::to_string(verdict.records) + " records, ending in " +
                                 verdict.head + "\n"
                           : "broken: " + verdict.problem + "\n"));
  return whole ? 0 : 1;
}

/// Calls `read` once, or for ever if following.
Result<int> repeat(bool follow, const std::function<Result<std::string>()>& read) {
  while (true) {
    const Result<> written = sys::write_all(STDOUT_FILENO, TRY(read()), "standard output");
    if (!written && written.error().system_error != EPIPE) TRY(written);
    if (!follow || !written) return 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
}

/// One object with every record; when following, one record a line.
Result<int> print_records(report::Reader& reader, const AuditOptions& options) {
  return repeat(options.follow, [&]() -> Result<std::string> {
    const char* separator = "";
    if (!options.follow) print(R"({"records":[)");
    while (const std::optional<json::Json> record = TRY(reader.next())) {
      if (!options.filter.passes(*record)) continue;
      print(options.follow ? json::dump(*record) + "\n"
                           : std::exchange(separator, ",") + json::dump(*record));
    }
    return options.follow ? "" : "]}\n";
  });
}

Result<int> tell_account(report::Reader& reader, const AuditOptions& options,
                         const Session& session) {
  report::Account account(options.filter);
  TRY(account.read(reader));
  if (!options.follow) account.add_unfinished();
  if (options.html) {
    const std::string page =
        to_html(account, "Session " + session.id(), TRY(report::check_chain(session)));
    TRY(save_to(*options.html, [&](int fd) { return sys::write_all(fd, page, *options.html); }));
    return 0;
  }
  for (const std::string& line : account.headlines()) print(sys::printable(line) + ".\n");
  print(account.dropped > 0 ? "\n(" + std::to_string(account.dropped) + " entries are left out)\n"
                            : "\n");
  return repeat(options.follow, [&]() -> Result<std::string> {
    TRY(account.read(reader));
    std::string text;
    for (const report::Moment& moment : std::exchange(account.moments, {})) text += to_text(moment);
    return text;
  });
}

Result<int> show_audit(AuditOptions& options, const Session& session, const Context& context) {
  const std::string& layer = options.filter.layer;
  if (!sys::contains(std::array{"", "command", "environment", "filesystem", "network", "syscall",
                                "limit", "application"},
                     layer)) {
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(layer) + " is not a layer",
                     "The layers are command, environment, filesystem, network, syscall, limit and "
                     "application.");
  }
  if (options.html && (options.check || options.follow || context.json)) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "--html cannot be used with --check, --follow or --json");
  }
  if (options.check) return check_log(session, context);
  if (options.since)
    options.filter.since =
        audit::to_timestamp(audit::now() - TRY(policy::parse_duration(*options.since)));
  report::Reader reader = TRY(report::Reader::open(session));
  return context.json ? print_records(reader, options) : tell_account(reader, options, session);
}

}  // namespace

void define_denial(Parser session) {
  auto& denial = session.make<audit::ApplicationDenial>();
  SessionVerb record(session.verb("record-denial", "Log something that your own checks refused"));
  record->required("LAYER", denial.layer, "Your name for the check")
      .required("ACTION", denial.action, "What was tried, such as read")
      .required("TARGET", denial.target, "What it was tried on")
      .optional("--hint", "TEXT", denial.hint, "Why it was refused");
  record.does([&](Session& opened, Context& context) {
    return done(context,
                opened.record_denial(denial.layer, denial.action, denial.target, denial.hint));
  });
}

void define_audit(Parser parser) {
  auto& options = parser.make<AuditOptions>();
  SessionVerb audit(parser);
  audit->optional("--html", "FILE", options.html, "Write one self-contained page")
      .flag("--check", options.check, "Check the hash chain; exit 1 if it is broken")
      .flag("--blocked", options.filter.only_blocked, "Only what was stopped")
      .optional("--layer", "NAME", options.filter.layer, "Only what this layer stopped")
      .optional("--since", "1h", options.since, "Only this far back")
      .flag("-f,--follow", options.follow, "Go on as more is logged");
  audit.does(
      [&](Session& session, Context& context) { return show_audit(options, session, context); });
}

}  // namespace hutch::cli
