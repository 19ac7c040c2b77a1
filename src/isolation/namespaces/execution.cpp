#include "isolation/namespaces/execution.hpp"

#include "isolation/namespaces/request.hpp"

namespace hutch::isolation::namespaces {

Result<sys::Socket> request_start(const Guest& guest, cgroup::Leaf& leaf, wire::Start start,
                                  std::array<int, 3> streams) {
  start.cgroup = leaf.name();
  start.unified = guest.work().unified;
  // Under v2, one of the counts is the whole sandbox's.
  if (start.unified) leaf.take_counts();
  std::vector<int> fds(streams.begin(), streams.end());
  const std::vector<sys::Fd> cgroup_files = TRY(leaf.open_for_init());
  for (const sys::Fd& file : cgroup_files) fds.push_back(file.get());
  return wire::request(guest.control(), wire::Request(std::move(start)), std::move(fds));
}

bool leaves_cgroup_reusable(const wire::Report& report, std::optional<std::uint64_t> peak_memory) {
  // A cgroup's peak cannot be reset, so it is used again only if that peak is negligible.
  constexpr std::uint64_t kReusablePeak = 4 << 20;
  return report.state == wire::Report::State::Ended && report.leftovers == 0 &&
         peak_memory <= kReusablePeak;
}

Result<> Execution::start(const Command& command,
                          std::optional<std::chrono::milliseconds> timeout) {
  wire::Start start = TRY(make_start(command, *rules_, guest_->files()));
  leaf_.emplace(TRY(guest_->take_leaf()));
  const std::array<int, 3> standard = TRY(streams_.open(command, *guest_));
  prepare(start, timeout);
  follow(TRY(request_start(*guest_, *leaf_, std::move(start), standard)), timeout);
  // Init is starting the command meanwhile. With many commands, descriptors matter more than time.
  if (guest_->has_many_commands() || !leaf_->open_counters()) leaf_->close_counters();
  return {};
}

void Execution::release() {
  Supervised::release();
  if (leaf_) leaf_->release();
}

Result<> Execution::take_own_state(const std::string& state) {
  leaf_.emplace(guest_->work(), state);
  leaf_->take_counts();
  leaf_->close_counters();
  return {};
}

Result<bool> Execution::take_message(const Receiver& receiver) {
  auto received = wire::receive<wire::Report>(channel_, "the sandbox");
  if (received) return take_report(std::move(received->message), receiver);
  if (received.error().system_error == EPIPE) return take_report(std::nullopt, receiver);
  running_ = false;
  return sys::Failure(received.error());
}

cgroup::Counts Execution::read_counts() {
  const cgroup::Counts counts = leaf_ ? leaf_->take_counts() : cgroup::Counts();
  peak_memory_ = counts.peak_memory;
  return counts;
}

Execution::Ending Execution::finish() {
  Ending ending = Supervised::finish();
  if (leaf_ && rules_->policy().audit.level == AuditLevel::Full)
    ending.result.usage.peak_processes = leaf_->peak_processes();
  if (running_ || !leaf_) return ending;
  if (leaf_->has_counters() && leaves_cgroup_reusable(report_, peak_memory_)) {
    leaf_->close_counters();
    guest_->keep_leaf(*std::move(leaf_));
  }
  leaf_.reset();
  return ending;
}

}  // namespace hutch::isolation::namespaces
