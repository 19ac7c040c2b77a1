#pragma once

#include <poll.h>

#include <array>

#include "isolation/namespaces/guest.hpp"

namespace hutch::isolation::namespaces {

/// The host's ends of a command's input and output: pipes, or a private terminal.
class Streams final : public Input {
 public:
  /// The host's descriptors. It keeps a reader of the input so that writing never raises SIGPIPE.
  enum End : std::uint8_t { kInput, kInputReader, kOutput, kErrors, kEnds };

  /// How many bytes of each stream have been taken. It is `kAll` once no more are wanted.
  using Taken = std::array<std::uint64_t, 2>;
  static constexpr std::uint64_t kAll = UINT64_MAX;

  Streams() = default;
  Streams(std::array<sys::Fd, kEnds> ends, bool terminal, Taken taken)
      : ends_(std::move(ends)), terminal_(terminal), taken_(taken) {}

  /// Gives the command's three descriptors, which stay open until `close_far_ends`.
  Result<std::array<int, 3>> open(const Command& command, const Guest& guest);

  /// The same for a command that another kernel runs. Even a terminal gets pipes, and a command
  /// with no input gets -1 for that.
  Result<std::array<int, 3>> open_pipes(const Command& command, sys::Owner user);
  void resize_by(std::function<void(TerminalSize)> resizer) { resizer_ = std::move(resizer); }

  void close_far_ends() { far_ends_.clear(); }

  /// Always four entries.
  void add_waits(std::vector<pollfd>& waits) const;
  void pump(std::span<const pollfd> waits, const Receiver& receiver);

  void hold_output(bool held) { held_ = held; }

  [[nodiscard]] const Taken& taken() const { return taken_; }

  /// Whether output is waiting for room in the caller's descriptor.
  [[nodiscard]] bool is_stalled() const { return stalled_[0] || stalled_[1]; }

  /// Takes the output that is waiting now.
  void drain(const Receiver& receiver);

  /// An error if output was lost on its way to the caller's descriptor, as on a full disk.
  [[nodiscard]] const Result<>& delivered() const { return delivered_; }

  void write(std::string_view bytes) override;
  void close_input() override;
  void resize(TerminalSize size) const override;
  [[nodiscard]] std::string_view unsent() const override {
    return std::string_view(unsent_).substr(sent_);
  }
  [[nodiscard]] bool is_closing_input() const override { return closing_; }
  [[nodiscard]] bool is_terminal() const override { return terminal_; }
  [[nodiscard]] const std::array<sys::Fd, kEnds>& ends() const { return ends_; }

 private:
  void serve(const Command& command);
  Result<int> open_pipe(End end, sys::Owner user);
  Result<int> open_terminal(TerminalSize size, const Guest& guest);
  void send_input();
  void read_source();
  std::size_t take_output(Stream stream, const Receiver& receiver);

  std::array<sys::Fd, kEnds> ends_;
  std::vector<sys::Fd> far_ends_;
  bool terminal_ = false;
  Taken taken_{};
  std::function<void(TerminalSize)> resizer_;
  int source_ = -1;
  std::array<int, 2> destinations_{-1, -1};
  std::array<bool, 2> splices_{};
  std::array<bool, 2> enlarged_{};
  std::array<bool, 2> stalled_{};
  std::string unsent_;
  std::size_t sent_ = 0;
  bool in_a_line_ = false;
  bool closing_ = false;
  bool held_ = false;
  Result<> delivered_;
};

}  // namespace hutch::isolation::namespaces
