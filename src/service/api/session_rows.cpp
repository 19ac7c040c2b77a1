// The operations that save, describe and control one session.

#include "service/api/for_models.hpp"
#include "service/api/rows.hpp"

namespace hutch::api::rows {

std::vector<Operation> for_sessions() {
  const Parameter snapshot{"name", Text, "Letters, digits, '.', '_' and '-'.", kRequired};
  const std::string sessions = "/v1/sessions";
  const std::string session = sessions + "/{id}";

  return {
      {.name = "snapshot",
       .description = "Save the session's files under a name, to go back to.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .parameters = {snapshot},
       .result = "Done",
       .explain = explain_snapshots,
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.snapshot(argument(call, "name")));
       }},
      {.name = "restore",
       .description =
           "Put the files back as a snapshot has them. This ends all jobs and Python's state.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .parameters = {snapshot},
       .result = "Done",
       .explain = explain_snapshots,
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.restore(argument(call, "name")));
       }},
      {.name = "delete_snapshot",
       .description = "Delete a snapshot.",
       .access = SessionToken,
       .effect = Frees,
       .parameters = {snapshot},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.remove_snapshot(argument(call, "name")));
       }},
      {.name = "export_session",
       .description = "Get the session's files as a tar.",
       .access = SessionToken,
       .effect = Reads,
       .route = {"GET", session + "/archive", Body::None},
       .result = "application/x-tar",
       .perform = export_session},
      {.name = "describe",
       .description = "The session's state, disk, snapshots and policy.",
       .access = SessionToken,
       .effect = Reads,
       .result = "Session",
       .redacted = {"workspace", "policy/filesystem/root", "policy/filesystem/mounts/*/source",
                    "policy/network/allow/*/credential", "policy/vm/kernel"},
       .perform = +[](const Call& call) -> Result<Answer> {
         return Answer{TRY(json::describe(call.session))};
       }},
      {.name = "stats",
       .description = "The memory, CPU time, processes and disk that the session uses now.",
       .access = SessionToken,
       .effect = Reads,
       .result = "Stats",
       .perform = +[](const Call& call) -> Result<Answer> {
         return Answer{json::view(TRY(call.session.stats()))};
       }},
      {.name = "set_labels",
       .description = "Replace the session's labels.",
       .access = Owner,
       .effect = Changes,
       .parameters = {{"labels", TextMap, "All of them.", kRequired}},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.set_labels(json::member(call.arguments, "labels").get<Labels>()));
       }},
      {.name = "pause",
       .description = "Freeze the sandbox's processes. Any use of the sandbox resumes them.",
       .access = SessionToken,
       .effect = Frees,
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> { return done(call.session.pause()); }},
      {.name = "resume",
       .description = "Let a paused sandbox's processes go on.",
       .access = SessionToken,
       .effect = Frees,
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> { return done(call.session.resume()); }},
      {.name = "stop",
       .description = "End the sandbox's processes. The next command starts it again.",
       .access = SessionToken,
       .effect = Stops,
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> { return done(call.session.stop()); }},
      {.name = "tighten",
       .description = "Narrow the session's policy.",
       .access = SessionToken,
       .effect = Frees,
       .parameters = {{"policy", Text, "TOML, whose keys replace the session's.", kRequired}},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.tighten(argument(call, "policy")));
       }},
      {.name = "read_audit",
       .description = "Read a page of the audit log: up to 1000 records, or about 8 MiB.",
       .access = SessionToken,
       .effect = Reads,
       .parameters = {{"after", Count, "The `seq` of the last record already seen."},
                      {"blocked", Flag, "Only what was stopped."}},
       .result = "Records",
       .redacted = {"records/*/toml"},
       .perform = read_audit},
      {.name = "audit_report",
       .description = "Check the audit log's chain, and sum it up as lines and as a page.",
       .access = SessionToken,
       .effect = Reads,
       .result = "Report",
       .perform = audit_report},
      {.name = "record_denial",
       .description = "Add something that the application's own checks refused to the audit log.",
       .access = Owner,
       .effect = Frees,
       .parameters = {{"layer", Text, "The application's name for its check.", kRequired},
                      {"action", Text, "What was tried, such as \"read\".", kRequired},
                      {"target", Text, "What it was tried on.", kRequired},
                      {"hint", Text, "Why it was refused."}},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.record_denial(argument(call, "layer"), argument(call, "action"),
                                                argument(call, "target"), argument(call, "hint")));
       }},
  };
}

}  // namespace hutch::api::rows
