#pragma once

#include "session/run.hpp"

namespace hutch::session {

/// Reads the interpreter's replies, which are untrusted: a letter, a 32-bit length, and that many
/// bytes. share/interpreter.py writes them.
class CellReader {
 public:
  static constexpr std::size_t kMaxReply = 32 << 20;

  void feed(std::string_view bytes);

  [[nodiscard]] bool is_done() const { return done_; }
  [[nodiscard]] bool is_broken() const { return broken_; }

  Cell cell;

 private:
  void take(char kind, std::string content);

  std::string pending_;
  std::size_t total_ = 0;
  bool done_ = false;
  bool broken_ = false;
};

/// A Python that stays running in the sandbox, as a command like any other. One cell runs at a
/// time.
class Interpreter {
 public:
  Result<Cell> run(Store& store, const Connector& connect, std::string_view code,
                   std::optional<std::chrono::milliseconds> timeout,
                   const std::function<bool()>& interrupted);

 private:
  Result<> start(Store& store, std::shared_ptr<Link> link,
                 const std::shared_ptr<const isolation::Rules>& rules);
  Result<bool> await(CellReader& reader, sys::Instant deadline,
                     const std::function<bool()>& interrupted);
  void conclude(Store& store, Cell& cell, std::uint64_t record, sys::Instant started, bool ended);

  std::mutex mutex_;
  std::shared_ptr<Link> link_;
  std::string complaints_;  ///< The end of what it wrote before it could reply properly.
  std::optional<AuditedExecution> process_;
};

}  // namespace hutch::session
