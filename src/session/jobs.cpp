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
  if (ended >= kMaxEnded) jobs_.erase(std::ranges::find_if(jobs_, has_ended));

  const auto rules = TRY(store_.rules());
  budget_ = std::max<std::uint64_t>(kMaxUnsent, rules->policy().limits.memory / 4);
  // All but a few bytes of a large handover are its input.
  if (request.execution.size() > kSmallHandover)
    TRY(check_room_for_input(request.execution.size()));
  auto running = std::make_unique<AuditedExecution>(store_, guest_, rules, denials_);
  TRY(running->adopt(request.execution, fds));
  const Tail empty(std::min(rules->policy().limits.output, kMaxKeptOutput));
  jobs_.emplace(take_number(),
                Job{request.label, request.record, empty, empty, std::move(running)});
  return last_id_;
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

std::vector<JobState> Jobs::list() const {
  std::vector<JobState> states;
  for (const auto& [id, job] : jobs_)
    states.push_back({id, job.label, {}, {}, job.out.end(), job.err.end(), job.result});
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
  if (!try_to_answer(reader)) readers_.push_back(std::move(reader));
}

bool Jobs::try_to_answer(const Reader& reader) {
  const JobQuery& query = reader.request.query;
  const Result<Job*> job = find(reader.request.job);
  if (job && (*job)->running && sys::Clock::now() < reader.deadline &&
      (query.until_end ||
       ((*job)->out.end() <= query.out_from && (*job)->err.end() <= query.err_from))) {
    return false;
  }
  (void)wire::reply(reader.asker, job.map([&](const Job* found) {
    return JobState{reader.request.job,
                    found->label,
                    found->out.from(query.out_from),
                    found->err.from(query.err_from),
                    found->out.end(),
                    found->err.end(),
                    found->running ? std::nullopt : found->result};
  }));
  return true;
}

sys::Instant Jobs::add_waits(std::vector<pollfd>& waits) const {
  sys::Instant deadline = sys::kNever;
  for (const auto& [id, job] : jobs_) {
    if (!job.running) continue;
    job.running->execution().add_waits(waits);
    deadline = std::min(deadline, job.running->deadline());
  }
  for (const Reader& reader : readers_) {
    waits.push_back({reader.asker.get(), POLLIN, 0});
    deadline = std::min(deadline, reader.deadline);
  }
  return deadline;
}

void Jobs::advance(std::span<const pollfd> waits) {
  for (auto& [id, job] : jobs_) {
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
  const Result<bool> ended = job.running->step(until, [&](Stream stream, std::string_view bytes) {
    Tail& tail = stream == Stream::Stdout ? job.out : job.err;
    const std::size_t before = tail.kept();
    tail.append(bytes);
    if (tail.kept() > before) trim_output();
  });
  if (ended && (!*ended || job.running->execution().lingers())) return;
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
      job.err.append("hutch: " + stored.error().message + "\n");
      job.result->exit_code = 125;
    }
  } else {
    job.err.append("hutch: " + ended.error().message + "\n");
    job.result = RunResult{.exit_code = 125};
    record_failure(store_, job.record);
  }
  job.result->truncated = job.out.has_lost_bytes() || job.err.has_lost_bytes();
  job.running.reset();
}

}  // namespace hutch::session
