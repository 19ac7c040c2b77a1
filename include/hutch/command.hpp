#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hutch/policy.hpp"

namespace hutch {

enum class Stream { Stdout, Stderr };

struct TerminalSize {
  std::uint16_t rows = 24;
  std::uint16_t columns = 80;
};

/// What to run. Give `line` or `argv`.
struct Command {
  std::string line;               ///< For the policy's shell.
  std::vector<std::string> argv;  ///< A program and its arguments, with no shell.
  Environment environment;
  std::string cwd;  ///< As the sandbox sees it; a relative one starts at /workspace.
  std::optional<std::chrono::milliseconds>
      timeout;        ///< At most the policy's. A job or a terminal has none unless given.
  std::string input;  ///< The start of its standard input.
  bool keep_input_open = false;          ///< More input will be written.
  std::optional<TerminalSize> terminal;  ///< A private pseudo-terminal instead of pipes.
  bool list_changes = false;

  /// Descriptors of yours to copy its streams from and to. The command never holds them, and
  /// output that goes to one is not captured.
  int input_fd = -1;
  int output_fd = -1;
  int error_fd = -1;

  /// Gets the exact bytes as they come, on the thread that waits for the command.
  std::function<void(Stream, std::string_view)> on_output;

  /// Lines that name the same shell share a directory, variables, functions and aliases. `cwd` and
  /// `environment` override those for this line alone. A job starts from the shell's state, and
  /// does not change it.
  std::string shell;

  /// These apply where `environment`, `cwd` and the named shell have nothing else.
  Environment default_environment;
  std::string default_cwd;

  /// On an image, who runs it: USER or USER:GROUP, by name or number. Otherwise it is the image's.
  std::string user;

  /// For a job: up to 16 KiB of your own text, which is kept with it.
  std::string note;

  /// For a job: a reader that it waits for from its first byte. See `JobQuery::reader`.
  std::string reader;
};

enum class Outcome { Exited, Signaled, Timeout, OutOfMemory, SyscallDenied, Refused, Cancelled };
enum class Layer { Command, Environment, Filesystem, Network, Syscall, Limit };

/// Something that a command tried, and the sandbox stopped.
struct Blocked {
  Layer layer = Layer::Syscall;
  std::string action;
  std::string target;
  std::uint64_t count = 1;
  std::string hint;  ///< Written for the model. It reveals nothing about the host.

  bool operator==(const Blocked&) const = default;
};

struct Usage {
  std::chrono::microseconds cpu{0};
  std::uint64_t peak_memory = 0;
  std::uint32_t peak_processes =
      0;  ///< With threads. Counted only at `AuditLevel::Full`, from Linux 6.1.
};

struct Change {
  enum class Kind { Created, Modified, Deleted };

  /// Relative to /workspace. On an image, it is relative to the directory in which commands start,
  /// or is absolute if it lies outside that.
  std::string path;
  Kind kind = Kind::Created;

  bool operator==(const Change&) const = default;
};

/// How a command ended.
struct RunResult {
  Outcome outcome = Outcome::Exited;
  int exit_code = 0;  ///< Its own, or 128 + its signal, or 124 (timeout), 126 or 127.
  std::optional<int> signal;
  std::string out;  ///< Exact bytes. Past `limits.output`, the head and the tail.
  std::string err;
  bool truncated = false;
  std::string out_file;  ///< If `out` was truncated, where the sandbox can read more of it.
  std::string err_file;
  std::uint32_t leftovers = 0;       ///< Processes that outlived the main one.
  std::optional<std::uint64_t> job;  ///< The job that they became, under `Leftovers::Keep`.
  std::chrono::microseconds duration{0};
  Usage usage;
  std::vector<Blocked> blocked;
  std::optional<std::vector<Change>> changes;
  std::vector<std::string> hints;  ///< Ways forward from failures that `blocked` does not explain.
};

/// A result as a model should see it: output, outcome and hints, in at most `budget` bytes. Colour
/// codes and the redraws of progress bars are left out.
std::string render(const RunResult& result, std::size_t budget = 8000);

/// One line, safe for a terminal.
std::string render(const Blocked& blocked);

/// The names that JSON gives them, such as "out_of_memory".
std::string_view to_string(Outcome outcome);
std::string_view to_string(Layer layer);
std::string_view to_string(Change::Kind kind);

}  // namespace hutch
