#pragma once

#include "session/cell_reader.hpp"
#include "session/run.hpp"

namespace hutch::session {

/// What a cell needs besides its interpreter.
struct CellRequest {
  std::string_view code;
  const CellOptions& options;
  std::shared_ptr<const isolation::Rules> rules;

  [[nodiscard]] std::chrono::milliseconds timeout() const {
    return options.timeout.value_or(rules->policy().limits.timeout);
  }
};

/// The limits that a process keeps from its start. An interpreter is not used under other ones.
std::string lasting_bounds(const isolation::Rules& rules);

/// A Python that stays running in the sandbox, as a command like any other. It is killed when this
/// goes, unless it has been released.
class Interpreter {
 public:
  static Result<std::unique_ptr<Interpreter>> start(Store& store, std::shared_ptr<Link> link,
                                                    const CellRequest& request);
  static Result<std::unique_ptr<Interpreter>> adopt(Store& store, std::shared_ptr<Link> link,
                                                    const CellRequest& request,
                                                    isolation::Handover handover);

  /// If the cell has `state_lost`, the interpreter has ended. `must_stop` is asked every 50 ms.
  Result<Cell> run(const CellRequest& request, const std::function<bool()>& must_stop);

  /// Whether it is still running, in this sandbox and within these rules.
  bool can_serve(const std::shared_ptr<Link>& link, const isolation::Rules& rules);

  [[nodiscard]] bool is_inherited() const { return process_.is_inherited(); }
  isolation::Execution& execution() { return process_.execution(); }

 private:
  Interpreter(Store& store, std::shared_ptr<Link> link, const CellRequest& request);

  /// Says whether the interpreter has ended.
  Result<bool> await(CellReader& reader, sys::Instant deadline,
                     const std::function<bool()>& must_stop);
  void conclude(Cell& cell, const CellRequest& request, std::uint64_t record, sys::Instant started,
                bool ended);
  void save_figures(Cell& cell);

  Store& store_;
  std::shared_ptr<Link> link_;
  std::string bounds_;
  AuditedExecution process_;
  std::string complaints_;  ///< The end of what it wrote before it could reply properly.
  bool timed_out_ = false;
};

}  // namespace hutch::session
