#include "service/api/handlers.hpp"
#include "service/report/account.hpp"

namespace hutch::api {

Result<Answer> read_audit(const Call& call) {
  constexpr std::size_t kMaxRecords = 1000;
  const report::Filter filter{.only_blocked = json::member(call.arguments, "blocked") == true,
                              .after = json::count(call.arguments, "after")};
  report::Reader reader = TRY(report::Reader::open(call.session, filter.after));
  Json records = Json::array();
  constexpr std::size_t kMaxBytes = 8 << 20;
  for (std::size_t bytes = 0; records.size() < kMaxRecords && bytes < kMaxBytes;) {
    std::optional<Json> record = TRY(reader.next());
    if (!record) break;
    if (!filter.passes(*record)) continue;
    bytes += json::dump(*record).size();
    records.push_back(*std::move(record));
  }
  return Answer{json::view(json::Records{std::move(records)})};
}

Result<Answer> audit_report(const Call& call) {
  const Session& session = call.session;
  // Each report holds much of the log in memory.
  const sys::Fd turn = TRY(take_turn(call, "report"));
  report::Reader reader = TRY(report::Reader::open(session));
  report::Account account({});
  TRY(account.read(reader));
  account.add_unfinished();
  const bool has_no_log = session.id().empty() && account.moments.empty();
  const report::Verdict verdict =
      has_no_log ? report::Verdict() : TRY(report::check_chain(session));
  return Answer{json::view(json::Report{verdict.problem, account.headlines(),
                                        to_html(account, "Session " + session.id(), verdict)})};
}

}  // namespace hutch::api
