#include "session/notebook.hpp"

#include "base/sys/child.hpp"
#include "isolation/paths.hpp"
#include "session/own_files.hpp"

namespace hutch::session {
namespace {

/// It names the context's last interpreter, and so outlasts the variables. Being among the
/// session's files, it also tells a fork that it had some.
std::string marker_of(const isolation::Files& files, const std::string& context) {
  return files.state_directory() + "/contexts/" + context;
}

std::string identity_of(const isolation::Execution& execution) {
  return "hutch-context-1 " + execution.name() + " " +
         std::to_string(execution.started().time_since_epoch().count()) + "\n";
}

bool is_interrupted(const CellOptions& options) {
  return options.interrupted && options.interrupted();
}

/// Repeats `try_to_take` until it says yes, for as long as the cell itself could run.
Result<> wait_for_turn(const CellRequest& request,
                       const std::function<Result<bool>()>& try_to_take) {
  using namespace std::chrono_literals;
  const sys::Instant deadline = sys::Clock::now() + request.timeout();
  for (auto pause = 200us; !TRY(try_to_take());
       pause = std::min<decltype(pause)>(2 * pause, 20ms)) {
    if (sys::Clock::now() >= deadline || is_interrupted(request.options)) {
      return sys::fail(ErrorCode::SessionBusy,
                       "the cell did not run, because another is running in its interpreter",
                       "Wait for that one, use another context, or restart the interpreter.");
    }
    std::this_thread::sleep_for(pause);
  }
  return {};
}

void say_state_was_lost(Cell& cell) {
  cell.text.insert(0, "[The interpreter was restarted, so earlier state is gone.]\n");
  cell.state_lost = true;
}

/// An interpreter on loan from the keeper, or a new one that the keeper is to get.
struct Borrowed {
  std::shared_ptr<Link> link;
  sys::Socket loan;
  std::unique_ptr<Interpreter> interpreter;
  bool is_new = false;

  static Result<Borrowed> take(Store& store, const std::shared_ptr<Link>& link,
                               const CellRequest& request) {
    const BorrowContext wanted{request.options.context, lasting_bounds(*request.rules),
                               request.options.linger};
    Borrowed borrowed{link};
    isolation::Handover handover;
    TRY(wait_for_turn(request, [&]() -> Result<bool> {
      auto [loan, fds] = TRY(link->borrow(wanted, borrowed.loan));
      handover = {std::move(loan.execution), std::move(fds)};
      return !loan.is_busy;
    }));
    borrowed.is_new = handover.state.empty();
    borrowed.interpreter =
        TRY(borrowed.is_new ? Interpreter::start(store, link, request)
                            : Interpreter::adopt(store, link, request, std::move(handover)));
    return borrowed;
  }

  /// The keeper closes the loan to restart the interpreter.
  [[nodiscard]] bool is_recalled() const { return sys::wait_readable(loan.get(), {}); }

  Result<> give_back() const {
    isolation::Execution& execution = interpreter->execution();
    const isolation::Handover handover =
        is_new ? TRY(execution.hand_over()) : isolation::Handover();
    TRY(loan.send(wire::encode(ReturnContext{handover.state}), handover.numbers()));
    execution.release();
    return {};
  }
};

}  // namespace

Result<Cell> Notebook::run(Store& store, const Connector& connect, const CellRequest& request) {
  const bool is_shared = store.is_kept() && !request.options.context.empty();
  return is_shared ? run_borrowed(store, connect, request) : run_here(store, connect, request);
}

Result<std::shared_ptr<Notebook::Slot>> Notebook::slot_for(const std::string& context) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = slots_.find(context); found != slots_.end()) return found->second;
  std::erase_if(slots_, [](const auto& named) {
    return named.second.use_count() == 1 && !named.second->interpreter;
  });
  if (slots_.size() >= kMaxContexts) return too_many_contexts();
  return slots_[context] = std::make_shared<Slot>();
}

Result<Cell> Notebook::run_here(Store& store, const Connector& connect,
                                const CellRequest& request) {
  const std::shared_ptr<Slot> slot = TRY(slot_for(request.options.context));
  std::unique_lock lock(slot->mutex, std::defer_lock);
  TRY(wait_for_turn(request, [&] { return slot->restarts_waiting == 0 && lock.try_lock(); }));
  std::unique_ptr<Interpreter>& interpreter = slot->interpreter;
  if (interpreter && interpreter->is_inherited()) interpreter.reset();
  std::shared_ptr<Link> link = TRY(connect(nullptr));
  const bool was_lost = interpreter && !interpreter->can_serve(link, *request.rules);
  if (!interpreter || was_lost) {
    interpreter = TRY(despite_stops(
        connect, [&](const auto& next) { return Interpreter::start(store, next, request); },
        std::move(link)));
  }
  Cell cell = TRY(interpreter->run(
      request, [&] { return slot->restarts_waiting > 0 || is_interrupted(request.options); }));
  if (cell.state_lost) interpreter.reset();
  cell.state_lost |= slot->restarts_waiting > 0;
  if (was_lost) say_state_was_lost(cell);
  return cell;
}

Result<Cell> Notebook::run_borrowed(Store& store, const Connector& connect,
                                    const CellRequest& request) {
  const std::string& context = request.options.context;
  const Borrowed borrowed = TRY(despite_stops(
      connect, [&](const auto& link) { return Borrowed::take(store, link, request); }));
  const isolation::Files& files = borrowed.link->guest()->files();
  const std::string identity = identity_of(borrowed.interpreter->execution());
  constexpr std::size_t kLongestMarker = 200;
  const bool was_lost = has_lost_state(
      context,
      borrowed.is_new ? read_own_file(files, marker_of(files, context), kLongestMarker).value_or("")
                      : identity,
      identity);

  Result<Cell> cell = borrowed.interpreter->run(
      request, [&] { return borrowed.is_recalled() || is_interrupted(request.options); });
  // A cell that could not start leaves an old interpreter as it was, and a new one is not kept.
  if (!cell && !borrowed.is_new) (void)borrowed.give_back();
  if (!cell) return cell;
  if (borrowed.is_new && !borrowed.is_recalled())
    (void)write_own_file(store, files, marker_of(files, context), identity);
  cell->state_lost = cell->state_lost || !borrowed.give_back();
  remember(context, {identity, cell->state_lost});
  if (was_lost) say_state_was_lost(*cell);
  return cell;
}

bool Notebook::has_lost_state(const std::string& context, const std::string& previous,
                              const std::string& present) {
  const std::scoped_lock lock(mutex_);
  const auto found = memories_.find(context);
  const Memory memory = found == memories_.end() ? Memory{"", true} : found->second;
  if (!memory.knows_it_ended) return memory.identity != present;
  return !previous.empty() && previous != present && previous != memory.identity;
}

void Notebook::remember(const std::string& context, Memory memory) {
  // The markers say nearly as much, so this can start again when it has grown.
  constexpr std::size_t kMostRemembered = 1000;
  const std::scoped_lock lock(mutex_);
  if (memories_.size() >= kMostRemembered) memories_.clear();
  memories_[context] = std::move(memory);
}

Result<> Notebook::restart(Store& store, const std::string& context, const Connector& connect) {
  if (store.is_kept() && !context.empty()) {
    const auto end = [&](const std::shared_ptr<Link>& link) -> Result<> {
      TRY(link->ask(EndContext{context}));
      (void)link->guest()->files().remove(marker_of(link->guest()->files(), context));
      return {};
    };
    TRY(despite_stops(connect, end));
    remember(context, {"", true});
    return {};
  }
  std::unique_lock lock(mutex_);
  const auto found = slots_.find(context);
  if (found == slots_.end()) return {};
  const std::shared_ptr<Slot> slot = found->second;
  lock.unlock();
  // A running cell sees this within 50 ms, and is killed two seconds after that at the latest.
  ++slot->restarts_waiting;
  const std::scoped_lock turn(slot->mutex);
  slot->interpreter.reset();
  --slot->restarts_waiting;
  return {};
}

}  // namespace hutch::session
