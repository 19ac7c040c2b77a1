#pragma once

#include <poll.h>

#include "base/sys/clock.hpp"
#include "isolation/findings.hpp"

namespace hutch::isolation {

/// Something on its way to another process. Only the back end that wrote it can read it.
struct Handover {
  std::string state;
  std::vector<sys::Fd> fds;

  [[nodiscard]] std::vector<int> numbers() const {
    std::vector<int> all;
    for (const sys::Fd& fd : fds) all.push_back(fd.get());
    return all;
  }
};

using Receiver = std::function<void(Stream, std::string_view)>;

/// A command's input, and its terminal if it has one.
class Input {
 public:
  virtual void write(std::string_view bytes) = 0;
  virtual void close_input() = 0;
  virtual void resize(TerminalSize size) const = 0;

  /// What has been written, and is waiting for the command to read it.
  [[nodiscard]] virtual std::string_view unsent() const = 0;
  [[nodiscard]] virtual bool is_closing_input() const = 0;
  [[nodiscard]] virtual bool is_terminal() const = 0;

 protected:
  ~Input() = default;
};

/// The host's side of one command, which is killed when this goes. It blocks only in `step`, so
/// one thread can drive many.
class Execution {
 public:
  struct Ending {
    RunResult result;  ///< With no output.
    std::vector<audit::Activity> activity;
    bool lingers = false;       ///< What it left running is kept, and will end again.
    bool lost_sandbox = false;  ///< The sandbox stopped while it ran.
    Result<> delivered;  ///< An error if output was lost on its way to the caller's descriptor.
  };

  /// How many entries `add_waits` adds. Unused ones have a negative descriptor.
  static constexpr std::size_t kWaits = 5;

  Execution() = default;
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  virtual ~Execution() = default;

  virtual void add_waits(std::vector<pollfd>& waits) const = 0;

  /// When `step` is needed even if nothing has happened.
  [[nodiscard]] virtual sys::Instant deadline() const = 0;

  /// Waits until something happens or `until`. Says whether the command has ended.
  virtual Result<bool> step(sys::Instant until, const Receiver& receiver) = 0;

  /// Brings `findings` up to date while it runs. Says whether the command has ended.
  virtual Result<bool> catch_up(const Receiver& receiver) = 0;

  /// For when `step` has said that it has ended.
  virtual Ending finish() = 0;

  /// For `Guest::adopt`. Call `release` once the other process has taken it.
  [[nodiscard]] virtual Result<Handover> hand_over() const = 0;
  virtual void release() = 0;

  virtual Findings& findings() = 0;
  virtual Input& input() = 0;

  /// It is unique in the sandbox.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual sys::Instant started() const = 0;
  [[nodiscard]] virtual bool has_failed() const = 0;
  [[nodiscard]] virtual bool lingers() const = 0;

  /// The main process's ID in the sandbox. It is 0 until `ask_for_pid` has been answered, which a
  /// later `step` notices.
  [[nodiscard]] virtual std::int32_t pid() const = 0;
  virtual void ask_for_pid() const = 0;

  /// How the main process ended, while what it left running is kept.
  [[nodiscard]] virtual int main_exit_code() const = 0;

  /// While it is held, output is left in the command's pipes, so the command comes to wait.
  virtual void hold_output(bool held) = 0;

  /// These two are thread-safe.
  virtual void signal(int number) const = 0;
  virtual void cancel() = 0;
};

}  // namespace hutch::isolation
