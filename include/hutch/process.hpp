#pragma once

#include <poll.h>

#include <memory>

#include "hutch/command.hpp"

namespace hutch {

namespace session {
class Run;
}

/// A command that is running. Dropping it kills the command.
///
/// `signal` and `cancel` may be called from any thread; the rest, from one at a time.
class Process {
 public:
  explicit Process(std::unique_ptr<session::Run> run);
  Process(Process&&) noexcept;
  Process& operator=(Process&&) noexcept;
  ~Process();

  Result<RunResult> wait();

  /// Moves input and output along, waiting at most `patience` for something to happen. A signal
  /// ends the wait. Gives the result, once, when the command has ended.
  Result<std::optional<RunResult>> poll(std::chrono::milliseconds patience);

  /// For an event loop: call `poll` when one of these is ready, or after 100 ms.
  [[nodiscard]] std::vector<pollfd> descriptors() const;

  /// Queues more input. It takes `Command::keep_input_open`.
  void write(std::string_view bytes);
  void close_input();
  void resize(TerminalSize size);

  /// To every process of the command.
  void signal(int number);
  void cancel();

 private:
  std::unique_ptr<session::Run> run_;
};

}  // namespace hutch
