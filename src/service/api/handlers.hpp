#pragma once

#include "service/api/operation.hpp"

/// The operations that take more than a line. Their arguments have been checked.
namespace hutch::api {

Result<Answer> run_command(const Call& call);
Result<Answer> run_python(const Call& call);
Result<Answer> start_job(const Call& call);
Result<Answer> read_job(const Call& call);
Result<Answer> write_job(const Call& call);
Result<Answer> resize_job(const Call& call);

Result<Answer> read_file(const Call& call);
Result<Answer> edit_file(const Call& call);
Result<Answer> list_files(const Call& call);

Result<Answer> read_audit(const Call& call);
Result<Answer> audit_report(const Call& call);

/// The argument `name`, or its exact bytes from NAME_base64.
Result<std::string> bytes_argument(const Call& call, const std::string& name);

inline Result<Answer> done(const Result<>& result) {
  TRY(result);
  return Answer{.text = [] { return std::string("Done."); }};
}

}  // namespace hutch::api
