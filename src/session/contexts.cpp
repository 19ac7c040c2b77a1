#include "session/contexts.hpp"

namespace hutch::session {

void Contexts::lend(const BorrowContext& request, sys::Socket asker) {
  if (const auto found = contexts_.find(request.name);
      found != contexts_.end() && found->second.borrower) {
    (void)wire::reply<Loan>(asker, Loan{.is_busy = true});
    return;
  }
  const Result<isolation::Handover> handover = prepare_loan(request);
  if (!handover) {
    (void)wire::reply<Loan>(asker, sys::Failure(handover.error()));
    return;
  }
  if (!wire::reply<Loan>(asker, Loan{.execution = handover->state}, handover->numbers())) return;
  Context& context = contexts_[request.name];
  context.bounds = request.bounds;
  context.linger = std::max(context.linger, request.linger);
  context.borrower = std::move(asker);
}

Result<isolation::Handover> Contexts::prepare_loan(const BorrowContext& request) {
  if (const auto found = contexts_.find(request.name); found != contexts_.end()) {
    if (found->second.bounds == request.bounds)
      return found->second.process->execution().hand_over();
    contexts_.erase(found);
  }
  if (contexts_.size() >= kMaxContexts) return too_many_contexts();
  return isolation::Handover();
}

Result<> Contexts::take_back(Context& context) {
  auto [returned, fds] = TRY(wire::receive<ReturnContext>(context.borrower, "a client"));
  context.borrower = {};
  if (context.process) return {};
  // Only a borrower reports on the interpreter, so the keeper needs no denials from the proxy.
  auto process = std::make_unique<AuditedExecution>(store_, guest_, TRY(store_.rules()), nullptr);
  TRY(process->adopt(returned.execution, fds));
  context.process = std::move(process);
  return {};
}

std::chrono::milliseconds Contexts::linger() const {
  std::chrono::milliseconds longest{0};
  for (const auto& [name, context] : contexts_) longest = std::max(longest, context.linger);
  return longest;
}

sys::Instant Contexts::add_waits(std::vector<pollfd>& waits) const {
  sys::Instant deadline = sys::kNever;
  for (const auto& [name, context] : contexts_) {
    if (context.borrower) {
      waits.push_back({context.borrower.get(), POLLIN, 0});
    } else {
      context.process->execution().add_waits(waits);
      deadline = std::min(deadline, context.process->deadline());
    }
  }
  return deadline;
}

// A loan that ends with no `ReturnContext` leaves the interpreter in mid-cell, so it is ended.
void Contexts::advance(std::span<const pollfd> waits) {
  for (auto entry = contexts_.begin(); entry != contexts_.end();) {
    Context& context = entry->second;
    const std::size_t count = context.borrower ? 1 : isolation::Execution::kWaits;
    const bool ready = std::ranges::any_of(waits.first(count), &pollfd::revents);
    waits = waits.subspan(count);
    bool lives = true;
    if (context.borrower) {
      lives = !ready || take_back(context);
    } else if (ready || context.process->deadline() <= sys::Clock::now()) {
      lives = context.process->step({}, [](Stream, std::string_view) {}) == false;
    }
    entry = lives ? std::next(entry) : contexts_.erase(entry);
  }
}

}  // namespace hutch::session
