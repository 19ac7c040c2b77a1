#pragma once

#include "front/envd/call.hpp"

namespace hutch::envd {

/// An offset that no stream reaches.
inline constexpr std::uint64_t kPastTheEnd = 1ULL << 52;

/// Reads all of a job's output. The job waits for it for as long as it exists.
class JobReader {
 public:
  struct Piece {
    std::string out;
    std::string err;
    Json job;  ///< As `read_job` gives it.

    /// Whether the main process has ended, so that nothing follows.
    [[nodiscard]] bool is_last() const {
      return !is_true(job, "running") || job.contains("main_exit_code");
    }
  };

  explicit JobReader(const Call& call) : call_(call) {}
  JobReader(const JobReader&) = delete;
  JobReader& operator=(const JobReader&) = delete;
  ~JobReader();

  /// Starts a job, and reads it from its first byte. `arguments` are those of `start_job`.
  Handled<> start(Json arguments);

  /// Reads a job from where it was in `state`, which is from `list_jobs` or `read_job`.
  Handled<> attach(const Json& state);

  [[nodiscard]] std::uint64_t job() const { return job_; }

  /// Waits up to `seconds` for more. It fails if any output has been lost.
  Handled<Piece> read(double seconds);

 private:
  const Call& call_;
  std::string name_;
  std::uint64_t job_ = 0;
  std::array<std::uint64_t, 2> offsets_{};
  bool has_ended_ = false;
};

/// What this front wrote in a job's note, or null.
Json note_of(const Json& job);

}  // namespace hutch::envd
