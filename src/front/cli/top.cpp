// `hutch top`: the running sessions, with the busiest first.

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <thread>

#include "base/sys/clock.hpp"
#include "base/sys/fd.hpp"
#include "base/sys/text.hpp"
#include "front/cli/usage.hpp"
#include "policy/units.hpp"
#include "session/activity.hpp"

namespace hutch::cli {
namespace {

struct TopOptions {
  std::string sort = "cpu";
  std::string interval = "2s";
};

/// One look at a running session.
struct Sample {
  SessionStats stats;
  bool answered = false;
  double cpu_percent = 0;  ///< Of one core, since the look before.
  sys::Instant taken;
  sys::Instant disk_due;  ///< When its files are to be measured again.
};

class Sampler {
 public:
  explicit Sampler(Host host) : host_(std::move(host)) {}

  Result<> look() {
    std::map<std::string, Sample> now;
    const std::vector<SessionInfo> all = TRY(Session::list(host_));
    for (const SessionInfo& info : all) {
      if (!info.running) continue;
      if (std::optional<Sample> sample = look_at(info.id)) now[info.id] = *std::move(sample);
    }
    samples_ = std::move(now);
    stopped_ = all.size() - samples_.size();
    return {};
  }

  [[nodiscard]] std::size_t stopped() const { return stopped_; }

  [[nodiscard]] std::vector<Sample> sorted(const std::string& column) const {
    std::vector<Sample> all;
    for (const auto& [id, sample] : samples_) all.push_back(sample);
    const auto key = [&](const Sample& sample) {
      return std::pair(column == "cpu" ? sample.cpu_percent : 0,
                       column == "disk" ? sample.stats.disk : sample.stats.memory);
    };
    if (column != "id") std::ranges::stable_sort(all, std::greater(), key);
    return all;
  }

 private:
  /// Gives nothing if the session has stopped or gone.
  std::optional<Sample> look_at(const std::string& id) {
    const Result<Session> found = Session::open(host_, id);
    if (!found) return std::nullopt;
    const Result<session::Activity> activity = session::activity_of(*found);
    if (!activity && activity.error().code == ErrorCode::SessionNotFound) return std::nullopt;
    if (!activity) return Sample{.stats = {.id = id, .state = SessionState::Running}};
    if (activity->stats.state == SessionState::Stopped) return std::nullopt;

    const Sample& before = samples_[id];
    Sample sample{activity->stats, true, 0, sys::Clock::now(), before.disk_due};
    // The count begins again if the sandbox was restarted.
    if (before.answered && sample.stats.cpu >= before.stats.cpu) {
      const std::chrono::duration<double> used = sample.stats.cpu - before.stats.cpu;
      sample.cpu_percent = std::round(1000 * used / (sample.taken - before.taken)) / 10;
    }
    sample.stats.disk = before.stats.disk;
    if (sample.taken >= sample.disk_due) {
      // Measuring may walk every file, so it takes only a small share of the time.
      sample.stats.disk = found->disk_use().value_or(DiskUse()).bytes;
      sample.disk_due =
          sys::Clock::now() + std::chrono::seconds(5) + 100 * sys::since(sample.taken);
    }
    return sample;
  }

  Host host_;
  std::map<std::string, Sample> samples_;
  std::size_t stopped_ = 0;
};

std::string frame_of(const std::vector<Sample>& samples, std::size_t stopped) {
  std::vector<std::vector<std::string>> rows{{"ID", "STATE", "CPU", "MEMORY", "PROCESSES", "DISK"}};
  std::size_t paused = 0;
  std::uint64_t memory = 0;
  for (const Sample& sample : samples) {
    const SessionStats& stats = sample.stats;
    paused += stats.state == SessionState::Paused ? 1 : 0;
    memory += stats.memory;
    if (!sample.answered) {
      rows.push_back({stats.id, "no answer", "-", "-", "-", "-"});
      continue;
    }
    rows.push_back({stats.id, state_of(stats),
                    std::to_string(std::lround(sample.cpu_percent)) + "%",
                    policy::approximate_size(stats.memory), std::to_string(stats.processes),
                    policy::approximate_size(stats.disk)});
  }
  return std::to_string(samples.size() - paused) + " running, " + std::to_string(paused) +
         " paused, " + std::to_string(stopped) + " stopped; " + policy::approximate_size(memory) +
         " of memory\n\n" + table(rows);
}

/// Draws as much of `frame` as fits, over the last one.
void draw_frame(const std::string& frame) {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row < 2 || size.ws_col < 2)
    size = {.ws_row = 24, .ws_col = 80};
  std::string screen = "\x1b[H";
  std::string_view rest = frame;
  for (int row = 1; row < size.ws_row && !rest.empty(); ++row) {
    const std::size_t end = rest.find('\n');
    screen.append(rest.substr(0, std::min<std::size_t>(end, size.ws_col - 1))).append("\x1b[K\n");
    rest.remove_prefix(end + 1);
  }
  print(screen + "\x1b[J");
}

/// Waits until `deadline`, a key or a signal. Says whether the user pressed "q". A signal takes
/// effect only when the terminal's settings are back as they were.
bool waits_for_quit(sys::Instant deadline) {
  termios saved{};
  if (tcgetattr(STDIN_FILENO, &saved) < 0) {
    std::this_thread::sleep_until(deadline);
    return false;
  }
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH})
    sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, &before);
  const sys::Fd pending(signalfd(-1, &signals, SFD_CLOEXEC));
  termios keys = saved;
  keys.c_lflag &= ~(ICANON | ECHO);
  tcsetattr(STDIN_FILENO, TCSANOW, &keys);

  std::array<pollfd, 2> waits{{{STDIN_FILENO, POLLIN, 0}, {pending.get(), POLLIN, 0}}};
  char key = 0;
  while (key != 'q' && poll(waits.data(), waits.size(), sys::poll_timeout(deadline)) > 0 &&
         waits[1].revents == 0) {
    if (read(STDIN_FILENO, &key, 1) <= 0) key = 'q';
  }
  tcsetattr(STDIN_FILENO, TCSANOW, &saved);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return key == 'q';
}

Result<int> show_top(const TopOptions& options, const Context& context) {
  using namespace std::chrono_literals;
  if (!sys::contains(std::array{"cpu", "memory", "disk", "id"}, options.sort)) {
    return sys::fail(ErrorCode::InvalidArgument, "cannot sort by " + sys::quoted(options.sort),
                     "Use cpu, memory, disk or id.");
  }
  const std::chrono::milliseconds interval = TRY(policy::parse_duration(options.interval));
  if (interval < 100ms || interval > 1h)
    return sys::fail(ErrorCode::InvalidArgument, "the interval must be from 100ms to 1h");

  // A percentage takes two looks.
  Sampler sampler(context.host);
  TRY(sampler.look());
  std::this_thread::sleep_for(std::min<std::chrono::milliseconds>(interval, 500ms));
  TRY(sampler.look());
  if (context.json || isatty(STDOUT_FILENO) == 0) {
    const std::vector<Sample> samples = sampler.sorted(options.sort);
    json::Json list = json::Json::array();
    for (const Sample& sample : samples) {
      list.push_back(json::view(sample.stats));
      list.back()["cpu_percent"] = sample.answered ? json::Json(sample.cpu_percent) : json::Json();
    }
    return context.report({{"sessions", list}}, frame_of(samples, sampler.stopped()));
  }
  while (true) {
    draw_frame(frame_of(sampler.sorted(options.sort), sampler.stopped()));
    if (waits_for_quit(sys::Clock::now() + interval)) return 0;
    TRY(sampler.look());
  }
}

}  // namespace

void define_top(Parser parser) {
  auto& options = parser.make<TopOptions>();
  parser.optional("--sort", "COLUMN", options.sort, "cpu (the default), memory, disk or id")
      .optional("--interval", "2s", options.interval, "The time between refreshes on a terminal")
      .does([&](Context& context) { return show_top(options, context); });
}

}  // namespace hutch::cli
