#include "session/jobs.hpp"

#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include "base/sys/text.hpp"
#include "policy/units.hpp"
#include "session/hints.hpp"

namespace hutch::session {
namespace {

/// A message holds 16 MiB, and a reply has two streams.
constexpr std::uint64_t kMaxKeptOutput = 4 << 20;
constexpr std::size_t kSmallHandover = 4096;

}  // namespace

Jobs::~Jobs() {
  for (auto& [id, job] : jobs_) {
    if (job.running) job.running->execution().cancel();
  }
  for (auto& [id, job] : jobs_) {
    while (job.running) step(job, sys::kNever);
  }
  for (const Reader& reader : readers_) try_to_answer(reader);
}

Result<std::uint64_t> Jobs::adopt(const Adopt& request, std::span<sys::Fd> fds) {
  const auto has_ended = [](const auto& entry) { return !entry.second.running; };
  const std::size_t ended = std::ranges::count_if(jobs_, has_ended);
  if (jobs_.size() - ended >= kMaxRunning) {
    return sys::fail(ErrorCode::SessionBusy, "the session has 64 jobs running already",
                     "Kill one first.");
  }
  if (ended >= kMaxEnded) forget_an_ended_job();

  const auto rules = TRY(store_.rules());
  budget_ = std::max<std::uint64_t>(kMaxUnsent, rules->policy().limits.memory / 4);
  // All but a few bytes of a large handover are its input.
  if (request.execution.size() > kSmallHandover)
    TRY(check_room_for_input(request.execution.size()));
  auto running = std::make_unique<AuditedExecution>(store_, guest_, rules, denials_);
  TRY(running->adopt(request.execution, fds));
  const Tail empty(std::min(rules->policy().limits.output, kMaxKeptOutput));
  running->execution().ask_for_pid();
  Job job{request.label, request.record, empty, empty, std::move(running), {}, request.note};
  (void)job.backlog.move_reader({.reader = request.reader}, sys::Clock::now());
  jobs_.emplace(take_number(), std::move(job));
  return last_id_;
}

// The oldest goes, but one that a named reader has yet to finish goes last.
void Jobs::forget_an_ended_job() {
  jobs_.erase(std::ranges::min_element(jobs_, {}, [](const auto& entry) {
    return std::pair(entry.second.running != nullptr, entry.second.backlog.has_readers());
  }));
}

// A number outlasts its sandbox, so that an old handle cannot reach a new job. A full disk must not
// stop a job, so the count is stored only if it can be.
std::uint64_t Jobs::take_number() {
  constexpr const char* kCount = "jobs.count";
  if (last_id_ == 0) last_id_ = sys::to_integer(store_.dir().read(kCount).value_or("")).value_or(0);
  ++last_id_;
  if (const Result<sys::Fd> file = store_.dir().open_file(kCount, O_WRONLY | O_CREAT))
    (void)sys::write_all(file->get(), std::to_string(last_id_) + "\n", kCount);
  return last_id_;
}

Result<Jobs::Job*> Jobs::find(std::uint64_t id) {
  const auto found = jobs_.find(id);
  if (found != jobs_.end()) return &found->second;
  return sys::fail(ErrorCode::NotFound, "there is no job " + std::to_string(id),
                   "Jobs last only as long as the running sandbox.");
}

JobState Jobs::state_of(std::uint64_t id, const Job& job) {
  return {.id = id,
          .command = job.label,
          .out_end = job.out.end(),
          .err_end = job.err.end(),
          .result = job.result,
          .pid = job.pid,
          .main_exit_code = job.main_exit_code,
          .note = job.note};
}

std::vector<JobState> Jobs::list() const {
  std::vector<JobState> states;
  for (const auto& [id, job] : jobs_) states.push_back(state_of(id, job));
  return states;
}

Result<> Jobs::check_room_for_input(std::size_t size) const {
  std::uint64_t total = size;
  for (const auto& [id, job] : jobs_) {
    if (job.running) total += job.running->execution().input().unsent().size();
  }
  if (size == 0 || total <= budget_) return {};
  return sys::fail(ErrorCode::SessionBusy,
                   "the session's jobs would have more than " + policy::format_size(budget_) +
                       " of input that they have not read",
                   "Wait for them to read it, or put the input in a file.");
}

void Jobs::trim_output() {
  // A backlog passes its usual size only by what was in the pipes when its job ended.
  std::uint64_t unread = 0;
  for (auto& [id, job] : jobs_) {
    if (unread + job.backlog.size() > 2 * budget_) job.backlog.expire(sys::kNever);
    unread += job.backlog.size();
  }
  while (true) {
    std::uint64_t total = 0;
    Tail* largest = nullptr;
    for (auto& [id, job] : jobs_) {
      for (Tail* tail : {&job.out, &job.err}) {
        total += tail->kept();
        if (largest == nullptr || tail->kept() > largest->kept()) largest = tail;
      }
    }
    if (total <= budget_) return;
    largest->halve();
  }
}

Result<wire::Done> Jobs::write(const WriteJob& request) {
  const Job* job = TRY(find(request.job));
  if (!job->running || job->running->execution().input().is_closing_input()) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "the input of job " + std::to_string(request.job) + " is closed");
  }
  isolation::Input& input = job->running->execution().input();
  if (input.unsent().size() + request.input.size() > kMaxUnsent) {
    return sys::fail(ErrorCode::SessionBusy, "the job has 16MiB of input that it has not read");
  }
  TRY(check_room_for_input(request.input.size()));
  input.write(request.input);
  if (request.close) input.close_input();
  return {};
}

Result<wire::Done> Jobs::signal(const SignalJob& request) {
  const Job* job = TRY(find(request.job));
  if (request.signal < 1 || request.signal >= NSIG) {
    return sys::fail(ErrorCode::InvalidArgument,
                     std::to_string(request.signal) + " is not a signal");
  }
  if (job->running && request.signal == SIGKILL) {
    job->running->execution().cancel();
  } else if (job->running) {
    job->running->execution().signal(request.signal);
  }
  return {};
}

Result<wire::Done> Jobs::resize(const ResizeJob& request) {
  const Job* job = TRY(find(request.job));
  if (!job->running) return {};
  const isolation::Input& input = job->running->execution().input();
  if (!input.is_terminal()) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "job " + std::to_string(request.job) + " has no terminal");
  }
  input.resize(request.size);
  return {};
}

std::vector<std::string> Jobs::names() const {
  std::vector<std::string> names;
  for (const auto& [id, job] : jobs_) {
    if (job.running) names.push_back(job.running->execution().name());
  }
  return names;
}

void Jobs::read(const ReadJob& request, sys::Socket asker) {
  Reader reader{request, std::move(asker), sys::Clock::now() + patience_of(request.query)};
  const Result<> placed = find(request.job).and_then([&](Job* job) {
    return job->backlog.move_reader(request.query, reader.deadline);
  });
  if (!placed) {
    (void)wire::reply(reader.asker, Result<JobState>(sys::Failure(placed.error())));
  } else if (!try_to_answer(reader)) {
    readers_.push_back(std::move(reader));
  }
}

// Init tells a job's pid a moment after the start, and even a read with no patience waits for that.
sys::Instant Jobs::deadline_of(const Reader& reader) const {
  const auto job = jobs_.find(reader.request.job);
  const bool is_starting = job != jobs_.end() && job->second.pid == 0;
  return reader.deadline + std::chrono::seconds(is_starting ? 1 : 0);
}

bool Jobs::try_to_answer(const Reader& reader) {
  const JobQuery& query = reader.request.query;
  const Result<Job*> found = find(reader.request.job);
  const auto has_news = [&](const Job& job) {
    if (!job.running || (job.main_exit_code && !query.reader.empty())) return true;
    return job.pid != 0 && !query.until_end &&
           (job.out.end() > query.out_from || job.err.end() > query.err_from);
  };
  if (found && !has_news(**found) && sys::Clock::now() < deadline_of(reader)) return false;
  (void)wire::reply(reader.asker, found.map([&](Job* job) {
    const auto from = [&](Stream stream, const Tail& tail, std::uint64_t offset) {
      std::optional<std::string> unread = job->backlog.from(stream, offset);
      return unread ? *std::move(unread) : tail.from(offset);
    };
    JobState state = state_of(reader.request.job, *job);
    state.out = from(Stream::Stdout, job->out, query.out_from);
    state.err = from(Stream::Stderr, job->err, query.err_from);
    // A reader that has been told of the end needs nothing more.
    const JobQuery past_the_end{UINT64_MAX, UINT64_MAX, {}, false, query.reader};
    (void)job->backlog.move_reader(job->running ? query : past_the_end, sys::Clock::now());
    return state;
  }));
  return true;
}

sys::Instant Jobs::add_waits(std::vector<pollfd>& waits) const {
  sys::Instant deadline = sys::kNever;
  for (const auto& [id, job] : jobs_) {
    deadline = std::min(deadline, job.backlog.next_expiry());
    if (!job.running) continue;
    job.running->execution().hold_output(job.backlog.is_full());
    job.running->execution().add_waits(waits);
    deadline = std::min(deadline, job.running->deadline());
  }
  for (const Reader& reader : readers_) {
    waits.push_back({reader.asker.get(), POLLIN, 0});
    deadline = std::min(deadline, deadline_of(reader));
  }
  return deadline;
}

void Jobs::advance(std::span<const pollfd> waits) {
  for (auto& [id, job] : jobs_) {
    job.backlog.expire(sys::Clock::now());
    if (!job.running) continue;
    const bool ready =
        std::ranges::any_of(waits.first(isolation::Execution::kWaits), &pollfd::revents);
    waits = waits.subspan(isolation::Execution::kWaits);
    if (ready || job.running->deadline() <= sys::Clock::now()) step(job, {});
  }
  std::size_t index = 0;
  readers_.remove_if(
      [&](const Reader& reader) { return waits[index++].revents != 0 || try_to_answer(reader); });
}

void Jobs::step(Job& job, sys::Instant until) {
  const auto append = [&](Stream stream, std::string_view bytes) {
    Tail& tail = stream == Stream::Stdout ? job.out : job.err;
    const std::size_t before = tail.kept();
    tail.append(bytes);
    job.backlog.append(stream, bytes);
    if (tail.kept() > before || job.backlog.is_full()) trim_output();
  };
  const Result<bool> ended = job.running->step(until, append);
  const isolation::Execution& execution = job.running->execution();
  job.pid = execution.pid();
  if (ended && *ended && execution.lingers()) job.main_exit_code = execution.main_exit_code();
  if (ended && (!*ended || execution.lingers())) return;
  if (ended) {
    job.result = job.running->finish(job.record).result;
    if (const auto rules = store_.rules()) {
      const auto last = [](const Tail& tail) {
        return tail.from(tail.end() - std::min<std::uint64_t>(tail.end(), 4096));
      };
      job.result->hints =
          hints_for(**rules, {job.label, last(job.out), last(job.err), job.result->exit_code},
                    job.result->blocked);
    }
    if (const Result<> stored = disk::confirm_writes(store_.dir(), kData); !stored) {
      append(Stream::Stderr, "hutch: " + stored.error().message + "\n");
      job.result->exit_code = 125;
    }
  } else {
    append(Stream::Stderr, "hutch: " + ended.error().message + "\n");
    job.result = RunResult{.exit_code = 125};
    record_failure(store_, job.record);
  }
  job.result->truncated = job.out.has_lost_bytes() || job.err.has_lost_bytes();
  job.running.reset();
}

}  // namespace hutch::session
