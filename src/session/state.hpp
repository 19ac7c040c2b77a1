#pragma once

#include "session/interpreter.hpp"

namespace hutch {

/// What the copies of a `Session` share.
class Session::State {
 public:
  explicit State(std::shared_ptr<session::Store> store,
                 std::unique_ptr<sandbox::Sandbox> begun = {})
      : store_(std::move(store)), begun_(std::move(begun)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  [[nodiscard]] session::Store& store() const { return *store_; }
  [[nodiscard]] const std::shared_ptr<session::Store>& shared_store() const { return store_; }
  session::Interpreter& interpreter() { return interpreter_; }

  /// Starts the sandbox if it is not running.
  Result<std::shared_ptr<session::Link>> link();

  /// Null if the sandbox is not running.
  Result<std::shared_ptr<session::Link>> link_if_running();

  /// Does `work` with the sandbox stopped, and none able to start.
  Result<> while_stopped(const std::function<Result<>()>& work);

 private:
  std::shared_ptr<session::Store> store_;
  std::mutex mutex_;
  pid_t maker_ = getpid();
  std::unique_ptr<sandbox::Sandbox> begun_;
  std::shared_ptr<session::Link> link_;
  session::Interpreter interpreter_;
};

}  // namespace hutch
