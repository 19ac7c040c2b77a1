#include "session/interpreter.hpp"

#include <csignal>
#include <cstring>

#include "base/sys/text.hpp"
#include "embedded/interpreter.hpp"
#include "policy/units.hpp"

namespace hutch::session {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kFrameHeader = 5;
constexpr std::size_t kMaxCode = 8 << 20;

/// How long an interrupted cell has to stop before its interpreter is killed.
constexpr auto kInterruptGrace = 2s;

Command interpreter_command(const Limits& limits) {
  return {.argv = {"python3", "-c", std::string(embedded::kInterpreter[0].second),
                   std::to_string(limits.output)},
          .keep_input_open = true};
}

std::string frame(std::string_view code) {
  const auto size = static_cast<std::uint32_t>(code.size());
  return std::string(reinterpret_cast<const char*>(&size), sizeof size).append(code);
}

}  // namespace

void CellReader::feed(std::string_view bytes) {
  total_ += bytes.size();
  broken_ |= total_ > kMaxReply || (done_ && !bytes.empty());
  if (broken_) return;
  pending_ += bytes;
  std::string_view rest = pending_;
  while (rest.size() >= kFrameHeader && !broken_) {
    std::uint32_t size = 0;
    std::memcpy(&size, &rest[1], sizeof size);
    broken_ = size > kMaxReply;
    if (rest.size() < kFrameHeader + size) break;
    take(rest[0], std::string(rest.substr(kFrameHeader, size)));
    rest.remove_prefix(kFrameHeader + size);
  }
  pending_.erase(0, pending_.size() - rest.size());
}

void CellReader::take(char kind, std::string content) {
  constexpr std::size_t kMaxItems = 100;
  switch (kind) {
    case 'o': cell.text += content; break;
    case 'v': cell.value = std::move(content); break;
    case 'e': cell.error = std::move(content); break;
    case 'c': cell.truncated = true; break;
    case 't': cell.tables.push_back(std::move(content)); break;
    case 'i':
      broken_ = !content.starts_with("\x89PNG\r\n\x1a\n");
      if (!broken_) cell.images.push_back(std::move(content));
      break;
    case '.': done_ = true; break;
    default: broken_ = true;
  }
  broken_ |= cell.images.size() + cell.tables.size() > kMaxItems;
}

Result<Cell> Interpreter::run(Store& store, const Connector& connect, std::string_view code,
                              std::optional<std::chrono::milliseconds> timeout,
                              const std::function<bool()>& interrupted) {
  if (code.size() > kMaxCode) return sys::fail(ErrorCode::TooLarge, "the code is longer than 8MiB");
  const auto rules = TRY(store.rules());
  const Command like{.argv = {"python3"}, .timeout = timeout};
  if (std::vector<Blocked> refused = TRY(isolation::check_command(like, *rules));
      !refused.empty()) {
    return Cell{.error = "python3 is not allowed here.", .blocked = std::move(refused)};
  }
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Link> link = TRY(connect(nullptr));
  if (process_ && process_->is_inherited()) process_.reset();
  // One that was stopped with its sandbox, or started under a wider policy, is not used again.
  const bool restarted = process_ && (link != link_ || !process_->is_bound_by(*rules));
  if (!process_ || restarted)
    TRY(despite_stops(
        connect, [&](const auto& next) { return start(store, next, rules); }, std::move(link)));

  const std::uint64_t record =
      TRY(store.record(audit::CommandStarted{.argv = {"python3", "-c", std::string(code)}}));
  CommandTable::Entry entry = link_->commands().add(record);
  const sys::Instant started = sys::Clock::now();
  process_->execution().input().write(frame(code));
  CellReader reader;
  const Result<bool> ended =
      await(reader, started + timeout.value_or(rules->policy().limits.timeout), interrupted);
  entry.reset();
  if (!ended) {
    process_.reset();
    record_failure(store, record);
  }
  conclude(store, reader.cell, record, started, TRY(ended));
  TRY(disk::confirm_writes(store.dir(), kData));
  if (restarted)
    reader.cell.text.insert(0, "[The interpreter was restarted, so earlier state is gone.]\n");
  reader.cell.state_lost |= restarted;
  return std::move(reader.cell);
}

Result<> Interpreter::start(Store& store, std::shared_ptr<Link> link,
                            const std::shared_ptr<const isolation::Rules>& rules) {
  process_.reset();
  link_ = std::move(link);
  complaints_.clear();
  process_.emplace(store, link_->guest(), rules, denials_through(*link_));
  const Result<> started =
      process_->start(interpreter_command(rules->policy().limits), std::nullopt);
  if (!started) process_.reset();
  return started;
}

/// Says whether the interpreter has ended.
Result<bool> Interpreter::await(CellReader& reader, sys::Instant deadline,
                                const std::function<bool()>& interrupted) {
  const isolation::Receiver receive = [&](Stream stream, std::string_view bytes) {
    if (stream == Stream::Stdout) return reader.feed(bytes);
    complaints_.append(bytes).erase(
        0, complaints_.size() - std::min<std::size_t>(complaints_.size(), 2000));
  };
  isolation::Execution& execution = process_->execution();
  bool stopping = false;
  sys::Instant next_check = sys::Clock::now() + 50ms;
  while (!reader.is_done() || reader.is_broken()) {
    if (TRY(process_->step(std::min(deadline, next_check), receive))) return true;
    const sys::Instant now = sys::Clock::now();
    const bool asked = now >= next_check && !stopping && interrupted && interrupted();
    if (now >= next_check) next_check = now + 50ms;
    if (reader.is_broken() || (stopping && now >= deadline)) {
      execution.cancel();
      while (!TRY(process_->step(sys::kNever, receive))) {
      }
      return true;
    }
    if (asked || now >= deadline) {
      reader.cell.timed_out = !asked;
      stopping = true;
      deadline = now + kInterruptGrace;
      execution.signal(SIGINT);
    }
  }
  return execution.catch_up(receive);
}

void Interpreter::conclude(Store& store, Cell& cell, std::uint64_t record, sys::Instant started,
                           bool ended) {
  if (!cell.value.empty())
    cell.text += (cell.text.empty() || cell.text.ends_with('\n') ? "" : "\n") + cell.value;
  isolation::Findings& findings = process_->execution().findings();
  if (cell.timed_out) findings.add_limit("timeout");
  process_->look_around(started);
  if (ended) {
    const RunResult result = process_->execution().finish().result;
    (void)store.record(ended_event(record, result));
    cell.blocked = result.blocked;
    cell.state_lost = true;
    cell.error = "The interpreter ended (" + std::string(to_string(result.outcome)) + ", status " +
                 std::to_string(result.exit_code) +
                 "), so its state is lost. The next cell starts a new one.\n" + complaints_;
    return process_.reset();
  }
  const RunResult result{
      .outcome = cell.timed_out ? Outcome::Timeout : Outcome::Exited,
      .exit_code = cell.timed_out ? 124 : static_cast<int>(cell.error.has_value()),
      .duration = sys::since(started),
      .blocked = std::exchange(findings.blocked, {})};
  (void)store.record(ended_event(record, result, std::exchange(findings.activity, {})));
  cell.blocked = result.blocked;
}

}  // namespace hutch::session
