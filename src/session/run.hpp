#pragma once

#include "base/tree/listing.hpp"
#include "isolation/namespaces/capture.hpp"
#include "session/link.hpp"

namespace hutch::session {

/// One command of a session, from the policy's checks to its result. A `Process` is one of these.
class Run {
 public:
  enum class Kind : std::uint8_t { Foreground, Background };
  using Connector = std::function<Result<std::shared_ptr<Link>>()>;

  /// A command that the policy refuses has its result at once, and needs no sandbox.
  static Result<std::unique_ptr<Run>> start(std::shared_ptr<Store> store, const Connector& connect,
                                            Command command, Kind kind);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  Result<std::optional<RunResult>> poll(sys::Instant until);
  Result<std::uint64_t> make_job();

  /// Null if it was refused.
  [[nodiscard]] Watched* watched() { return watched_ ? &*watched_ : nullptr; }

 private:
  Run(std::shared_ptr<Store> store, Command command)
      : store_(std::move(store)), command_(std::move(command)) {}
  Result<> launch(const std::shared_ptr<const sandbox::Rules>& rules, Kind kind);
  void receive(Stream stream, std::string_view bytes);
  Result<RunResult> finish();
  [[nodiscard]] Result<tree::Listing> list_workspace() const;
  [[nodiscard]] std::string label() const;

  std::shared_ptr<Store> store_;
  Command command_;
  std::uint64_t record_ = 0;
  std::optional<RunResult> refusal_;
  std::shared_ptr<Link> link_;
  std::vector<sandbox::Capture> captures_;
  std::optional<tree::Listing> before_;
  std::optional<Watched> watched_;
  bool ended_ = false;
};

/// Asks the keeper what the proxy has refused.
Watched::Denials denials_through(Link& link);

}  // namespace hutch::session
