#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "hutch/command.hpp"

namespace hutch::audit {

struct SessionEvent {
  enum class Action {
    Created,
    Started,
    Stopped,
    Snapshot,
    Restore,
    Fork,
    Export,
    Import,
    Commit,
    Paused,
    Resumed
  };

  Action action = Action::Created;
  std::string detail;  ///< Such as the snapshot's name.
};

struct PolicySet {
  enum class Reason { Created, Tightened, Replaced };

  Reason reason = Reason::Created;
  std::string toml;  ///< With the values of its variables blanked.
  std::vector<std::string> differences;
};

struct CommandStarted {
  std::string line;  ///< This or `argv`.
  std::vector<std::string> argv;
  std::string cwd;
  std::vector<std::string> variables;  ///< Names only.
  bool background = false;
  std::string user;  ///< If the command named one.
};

/// One thing that a command did, however many times.
struct Activity {
  enum class Kind { Ran, Read, Blocked };

  Kind kind = Kind::Ran;
  std::string target;               ///< The program that it ran, or the upload that it read.
  std::size_t blocked = 0;          ///< For `Kind::Blocked`: an index into `CommandEnded::blocked`.
  std::chrono::microseconds at{0};  ///< The first time, since the command began.
  std::uint64_t count = 1;
};

struct CommandEnded {
  std::uint64_t started = 0;  ///< The sequence number of its `CommandStarted`.
  Outcome outcome = Outcome::Exited;
  int exit_code = 0;
  std::optional<int> signal;
  std::chrono::microseconds duration{0};
  Usage usage;
  std::uint32_t leftovers = 0;
  std::vector<Blocked> blocked;
  std::vector<Activity> activity;  ///< In order of first occurrence.
};

struct FileTransfer {
  enum class Action { Upload, Write, Read, Remove };

  Action action = Action::Upload;
  std::string path;
  std::uint64_t bytes = 0;
};

/// One request through the proxy, or one tunnel.
struct NetworkRequest {
  std::string method;
  std::string host;
  std::uint16_t port = 0;
  std::string path;    ///< Without its query. Empty for a tunnel.
  std::string denial;  ///< Why it was refused; empty if it was allowed.
  int status = 0;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};

/// Something that the application around hutch refused by itself.
struct ApplicationDenial {
  std::string layer;  ///< The application's own name for its check.
  std::string action;
  std::string target;
  std::string hint;
};

using Event = std::variant<SessionEvent, PolicySet, CommandStarted, CommandEnded, FileTransfer,
                           NetworkRequest, ApplicationDenial>;

}  // namespace hutch::audit
