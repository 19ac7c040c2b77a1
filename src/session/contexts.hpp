#pragma once

#include <map>

#include "session/audited.hpp"
#include "session/protocol.hpp"

namespace hutch::session {

/// A sandbox's named interpreters, as its keeper holds them. A client borrows one for each cell,
/// and talks to it directly.
class Contexts {
 public:
  Contexts(Store& store, std::shared_ptr<isolation::Guest> guest)
      : store_(store), guest_(std::move(guest)) {}

  /// Replies on `asker`, which then stands for the loan.
  void lend(const BorrowContext& request, sys::Socket asker);
  void end(const std::string& name) { contexts_.erase(name); }
  [[nodiscard]] std::size_t size() const { return contexts_.size(); }

  /// How long the sandbox stays up for them once its last member has left.
  [[nodiscard]] std::chrono::milliseconds linger() const;

  /// Gives the earliest time at which `advance` is needed anyway.
  sys::Instant add_waits(std::vector<pollfd>& waits) const;

  /// `waits` are those that `add_waits` added.
  void advance(std::span<const pollfd> waits);

 private:
  struct Context {
    std::unique_ptr<AuditedExecution> process;  ///< It is null during its first cell.
    std::string bounds;
    std::chrono::milliseconds linger{0};
    sys::Socket borrower;
  };

  Result<isolation::Handover> prepare_loan(const BorrowContext& request);
  Result<> take_back(Context& context);

  Store& store_;
  std::shared_ptr<isolation::Guest> guest_;
  std::map<std::string, Context> contexts_;
};

}  // namespace hutch::session
