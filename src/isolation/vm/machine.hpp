#pragma once

#include "isolation/namespaces/machine.hpp"
#include "isolation/vm/guest.hpp"

namespace hutch::isolation::vm {

/// A sandbox with a kernel of its own. The monitor is the one command of an ordinary sandbox, which
/// holds the session's limits and mounts. The guest runs commands in a second such sandbox.
class Machine final : public isolation::Machine {
 public:
  /// `box` has been begun, and not started.
  Machine(sys::Local<namespaces::Machine> box, Host host)
      : host_(std::move(host)), box_(std::move(box)) {}
  ~Machine() override { stop(); }

  Result<std::shared_ptr<isolation::Guest>> start(const Blueprint& blueprint) override;
  Result<> set_limits(const Limits& limits) override;
  [[nodiscard]] Result<Consumption> consumption() const override;
  Result<> pause(std::vector<std::string> untimed) override;
  void resume() override;
  [[nodiscard]] int waking() const override { return pause_.get(); }
  [[nodiscard]] bool may_run_unasked() const override { return true; }
  sys::Fd take_proxy_listener() override { return box_->take_proxy_listener(); }
  void sweep(std::span<const std::string> /*kept*/) override {}
  void stop() override { box_->stop(); }

 private:
  Result<> start_relay(namespaces::Guest& box, std::vector<std::string> arguments,
                       sys::Socket requests);
  void wait_for_kvm(const sys::Socket& answer) const;
  Result<> await_boot(const sys::Socket& answer, Accelerator accelerator) const;

  Host host_;
  sys::Local<namespaces::Machine> box_;
  Limits limits_;           ///< Those that it started with, but for `pids`.
  sys::Socket relay_life_;  ///< The relay is killed when this closes.
  std::shared_ptr<Guest> guest_;
  sys::Socket pause_;
};

}  // namespace hutch::isolation::vm
