#pragma once

#include "base/sys/fd.hpp"
#include "service/api/operation.hpp"

/// The operations that take more than a line. Their arguments have been checked.
namespace hutch::api {

using registry::Capped;

Result<Answer> run_command(const Call& call);
Result<Answer> run_python(const Call& call);
Result<Answer> restart_python(const Call& call);
Result<Answer> start_job(const Call& call);
Result<Answer> read_job(const Call& call);
Result<Answer> write_job(const Call& call);
Result<Answer> resize_job(const Call& call);
Result<Answer> kill_job(const Call& call);

Result<Answer> read_file(const Call& call);
Result<Answer> view_image(const Call& call);
Result<Answer> edit_file(const Call& call);
Result<Answer> store_file(const Call& call);
Result<Answer> list_files(const Call& call);

Result<Answer> read_audit(const Call& call);
Result<Answer> audit_report(const Call& call);

Result<Answer> export_session(const Call& call);
Capped<Answer> import_session(const RegistryCall& call);

/// Opens the route's session, for a call that needs no sandbox and takes up nothing.
inline Capped<registry::Registry::Lease> lease_record(const RegistryCall& call) {
  return call.registry.lease(call.id, registry::Need::Storage, registry::Use::ReadOrRemove);
}

Capped<Answer> list_sessions(const RegistryCall& call);
Capped<Answer> open_session(const RegistryCall& call);
Capped<Answer> delete_session(const RegistryCall& call);
Capped<Answer> fork_session(const RegistryCall& call);
Capped<Answer> set_policy(const RegistryCall& call);
Capped<Answer> issue_token(const RegistryCall& call);
Capped<Answer> revoke_token(const RegistryCall& call);

Result<Answer> commit_session(const Call& call);
Capped<Answer> list_images(const RegistryCall& call);
Capped<Answer> show_image(const RegistryCall& call);
Capped<Answer> delete_image(const RegistryCall& call);

inline bool is_set(const Call& call, const char* flag) {
  return json::member(call.arguments, flag) == true;
}

inline bool is_cancelled(const Call& call) { return call.cancelled && call.cancelled(); }

/// The argument `name`, or its exact bytes from NAME_base64.
Result<std::string> bytes_argument(const Call& call, const std::string& name);

/// At most `size` bytes of the file in the argument `path`, from `offset` on.
Result<std::string> read_part(const Call& call, std::uint64_t offset, std::size_t size);

/// Makes calls of one kind on a session take turns, in every process, while the lock lasts.
Result<sys::Fd> take_turn(const Call& call, const std::string& kind);

/// The answer of an operation that has no result.
inline Result<Answer> done(const Result<>& result) {
  TRY(result);
  return Answer{.text = [] { return std::string("Done."); }};
}

}  // namespace hutch::api
