#include "isolation/agent/task.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "isolation/namespaces/execution.hpp"

namespace hutch::isolation::vm {

std::vector<Tunnel::End> Task::start(Run run, std::span<const Tunnel::Way> ways) {
  Result<std::vector<Tunnel::End>> ends = try_to_start(std::move(run), ways);
  if (ends) return *std::move(ends);
  (void)wire::reply<Progress>(client_, sys::Failure(ends.error()));
  return {};
}

Result<std::vector<Tunnel::End>> Task::try_to_start(Run run, std::span<const Tunnel::Way> ways) {
  using namespaces::Streams;
  const bool has_errors = std::ranges::count(ways, Tunnel::Way::Inward) > 1;
  const bool has_input = !ways.empty() && ways.back() == Tunnel::Way::Outward;
  Streams streams;
  std::array<int, 3> far =
      TRY(streams.open({.keep_input_open = has_input, .terminal = run.terminal}, sandbox_));
  if (!has_errors) far[2] = far[1];

  std::vector<Tunnel::End> ends;
  for (const Streams::End end : {Streams::kOutput, Streams::kErrors, Streams::kInput}) {
    if ((end == Streams::kErrors && !has_errors) || (end == Streams::kInput && !has_input))
      continue;
    ends.push_back({TRY(streams.ends()[end].duplicate())});
    if (end != Streams::kInput)
      ends.back().taken = sent_.emplace_back(std::make_shared<std::uint64_t>());
  }
  streams_ = ends.size();
  if (run.terminal) terminal_ = TRY(streams.ends()[Streams::kOutput].duplicate());
  // Landlock knows a file by its inode, and 9p makes a new one unless the file is held open.
  for (const std::string& path : run.start.executables.value_or(std::vector<std::string>())) {
    if (Result<sys::Fd> file = sandbox_.files().open_own(path, O_PATH))
      executables_.push_back(*std::move(file));
  }
  hosts_name_ = run.start.cgroup;
  leaf_.emplace(TRY(sandbox_.take_leaf()));
  init_ = TRY(namespaces::request_start(sandbox_, *leaf_, std::move(run.start), far));
  return ends;
}

void Task::add_waits(std::vector<pollfd>& waits) const {
  waits.push_back({client_.get(), POLLIN, 0});
  waits.push_back({init_.get(), POLLIN, 0});
}

void Task::advance(std::span<const pollfd> waits, Tunnel& tunnel) {
  if (waits[0].revents != 0) take_order();
  if (waits[1].revents != 0) take_report(tunnel);
}

void Task::take_order() {
  const auto received = wire::receive<wire::Order>(client_, "the host");
  // The cgroup can go only after its processes, so the last report is still waited for.
  if (!received) client_ = {};
  const wire::Order order = received ? received->message : wire::Order{wire::Order::Kind::Cancel};
  if (order.kind != wire::Order::Kind::Resize) {
    (void)init_.send(wire::encode(order));
    return;
  }
  const winsize window{.ws_row = order.rows, .ws_col = order.columns};
  ioctl(terminal_.get(), TIOCSWINSZ, &window);
}

void Task::take_report(Tunnel& tunnel) {
  using State = wire::Report::State;
  auto received = wire::receive<wire::Report>(init_, "the sandbox");
  if (!received || !leaf_) {
    init_ = {};
    return;
  }
  const cgroup::Counts counts = leaf_->take_counts();
  Progress progress{std::move(received->message), counts.oom_kills, counts.refused_forks,
                    leaf_->peak_processes()};
  wire::Report& report = progress.report;
  report.cpu = counts.cpu.value_or(report.cpu);
  report.peak_memory = counts.peak_memory.value_or(report.peak_memory);
  if (report.state != State::Running) {
    for (std::size_t index = 0; index < sent_.size(); ++index) {
      tunnel.drain(first_ + 1 + index);
      (index == 0 ? progress.output : progress.errors) = *sent_[index];
    }
  }
  (void)wire::reply<Progress>(client_, progress);
  if (report.state == State::Running || report.state == State::Lingering) return;

  for (std::size_t index = 0; index < streams_; ++index) tunnel.close(first_ + 1 + index);
  if (namespaces::leaves_cgroup_reusable(report, counts.peak_memory))
    sandbox_.keep_leaf(*std::move(leaf_));
  init_ = {};
}

}  // namespace hutch::isolation::vm
