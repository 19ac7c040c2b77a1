#include "front/envd/job_reader.hpp"

#include "base/sys/random.hpp"

namespace hutch::envd {

JobReader::~JobReader() {
  if (job_ == 0 || has_ended_) return;
  (void)call_.perform("read_job", {{"job", job_},
                                   {"reader", name_},
                                   {"stdout_from", kPastTheEnd},
                                   {"stderr_from", kPastTheEnd}});
}

Handled<> JobReader::start(Json arguments) {
  name_ = TRY(sys::random_name());
  arguments["reader"] = name_;
  job_ = json::count(TRY(call_.perform("start_job", arguments)), "job");
  return {};
}

Handled<> JobReader::attach(const Json& state) {
  name_ = TRY(sys::random_name());
  job_ = json::count(state, "job");
  offsets_ = {json::count(state, "stdout_end"), json::count(state, "stderr_end")};
  return {};
}

Handled<JobReader::Piece> JobReader::read(double seconds) {
  const Json arguments{{"job", job_},
                       {"reader", name_},
                       {"exact", true},
                       {"wait", seconds},
                       {"stdout_from", offsets_[0]},
                       {"stderr_from", offsets_[1]}};
  Handled<Json> job =
      call_.perform("read_job", arguments, {.cancelled = [&] { return !call_.check_wanted(); }});
  if (!job && job.error().error.code == ErrorCode::NotFound) {
    return rest::refuse(kSandboxGone, ErrorCode::SandboxFailed,
                        "the sandbox stopped before the stream was complete");
  }
  Piece piece{.job = TRY(std::move(job))};
  has_ended_ = !is_true(piece.job, "running");
  for (const std::size_t index : {0, 1}) {
    const std::string stream = index == 0 ? "stdout" : "stderr";
    std::string& bytes = index == 0 ? piece.out : piece.err;
    bytes = piece.job.contains(stream + "_base64")
                ? TRY(json::from_base64(json::text(piece.job, stream + "_base64")))
                : json::text(piece.job, stream);
    const std::uint64_t end = json::count(piece.job, stream + "_end");
    if (std::exchange(offsets_[index], end) + bytes.size() != end) {
      return rest::refuse(500, ErrorCode::TooLarge,
                          "some output was lost, because the client fell too far behind",
                          "Read the output as it comes, or send it to a file.");
    }
  }
  return piece;
}

Json note_of(const Json& job) {
  const Json note = json::parse(json::text(job, "note")).value_or(Json());
  return json::count(note, "e2b") == 1 ? note : Json();
}

}  // namespace hutch::envd
