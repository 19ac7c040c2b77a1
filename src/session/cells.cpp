// A session's cells of Python.

#include "session/state.hpp"

namespace hutch {

Result<Cell> Session::python(std::string_view code,
                             std::optional<std::chrono::milliseconds> timeout,
                             const std::function<bool()>& interrupted) {
  return run_cell(code, {.timeout = timeout, .interrupted = interrupted});
}

Result<Cell> Session::run_cell(std::string_view code, const CellOptions& options) {
  constexpr std::size_t kMaxCode = 8 << 20;
  if (code.size() > kMaxCode) return sys::fail(ErrorCode::TooLarge, "the code is longer than 8MiB");
  if (!options.context.empty()) TRY(session::check_name("context name", options.context));
  const session::CellRequest request{code, options, TRY(state_->store().rules())};
  const Command like{.argv = {"python3"},
                     .environment = options.environment,
                     .cwd = options.cwd,
                     .timeout = options.timeout};
  if (std::vector<Blocked> refused = TRY(isolation::check_command(like, *request.rules));
      !refused.empty()) {
    std::string error = refused.front().target + " is not allowed here.";
    return Cell{.error = std::move(error), .blocked = std::move(refused)};
  }
  return state_->notebook().run(state_->store(), state_->connector(), request);
}

Result<> Session::restart_python(const std::string& context) {
  if (!context.empty()) TRY(session::check_name("context name", context));
  return state_->notebook().restart(state_->store(), context, state_->connector());
}

}  // namespace hutch
