#pragma once

#include <atomic>

#include "session/interpreter.hpp"

namespace hutch::session {

/// Finds the interpreter for each cell, and knows when its variables have been lost. It is
/// thread-safe, and each interpreter runs one cell at a time.
///
/// A kept session's named interpreters are with its keeper. The others are held here.
class Notebook {
 public:
  Result<Cell> run(Store& store, const Connector& connect, const CellRequest& request);

  Result<> restart(Store& store, const std::string& context, const Connector& connect);

 private:
  struct Slot {
    std::mutex mutex;
    std::unique_ptr<Interpreter> interpreter;
    std::atomic<int> restarts_waiting = 0;
  };

  /// The last interpreter of a named context that this object used.
  struct Memory {
    std::string identity;
    bool knows_it_ended = false;
  };

  Result<std::shared_ptr<Slot>> slot_for(const std::string& context);
  Result<Cell> run_here(Store& store, const Connector& connect, const CellRequest& request);
  Result<Cell> run_borrowed(Store& store, const Connector& connect, const CellRequest& request);

  /// `previous` is the last interpreter that the context had before the cell, and `present` is the
  /// one that runs it.
  bool has_lost_state(const std::string& context, const std::string& previous,
                      const std::string& present);
  void remember(const std::string& context, Memory memory);

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Slot>> slots_;
  std::map<std::string, Memory> memories_;
};

}  // namespace hutch::session
