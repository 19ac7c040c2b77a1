#pragma once

#include <atomic>
#include <mutex>

#include "isolation/cgroup/leaf.hpp"
#include "isolation/namespaces/files.hpp"

namespace hutch::isolation::namespaces {

/// Each process that shares the sandbox has one of these, and asks init for commands by itself.
class Guest final : public isolation::Guest, public std::enable_shared_from_this<Guest> {
 public:
  Guest(sys::Socket control, sys::Fd init, sys::Fd root, Rights rights, cgroup::Work work);
  static Result<std::shared_ptr<Guest>> join(Handover handover);

  Result<sys::Local<isolation::Execution>> execute(
      const Command& command, std::shared_ptr<const Rules> rules,
      std::optional<std::chrono::milliseconds> timeout) override;
  Result<sys::Local<isolation::Execution>> adopt(std::string_view handover, std::span<sys::Fd> fds,
                                                 std::shared_ptr<const Rules> rules) override;
  [[nodiscard]] const Files& files() const override { return files_; }
  [[nodiscard]] Result<sys::Fd> connect(std::uint16_t port) const override;
  [[nodiscard]] bool is_alive() const override;
  [[nodiscard]] int death() const override { return init_.get(); }
  [[nodiscard]] Result<Handover> share() const override;
  void drop_spares() override;

  [[nodiscard]] const sys::Socket& control() const { return control_; }
  [[nodiscard]] const sys::Fd& init() const { return init_; }
  [[nodiscard]] sys::Owner user() const { return user_; }
  [[nodiscard]] const cgroup::Work& work() const { return work_; }

  /// Gives up after `patience` on a server that never accepts.
  [[nodiscard]] Result<sys::Fd> connect(std::uint16_t port, std::chrono::seconds patience) const;

  /// `stopped()` if that is what caused `error`.
  [[nodiscard]] Error blame(Error error) const;

  /// Each running command holds a reference to this.
  [[nodiscard]] bool has_many_commands() const { return weak_from_this().use_count() > 8; }

  /// The machine calls these in turn. So only the owner's guest knows of pauses.
  void begin_pause() { paused_ -= sys::Clock::now().time_since_epoch().count(); }
  void end_pause() { paused_ += sys::Clock::now().time_since_epoch().count(); }

  /// The length of all pauses so far, with any that is under way.
  [[nodiscard]] sys::Clock::duration time_paused() const {
    const sys::Clock::duration sum(paused_);
    return sum.count() < 0 ? sum + sys::Clock::now().time_since_epoch() : sum;
  }

  Result<cgroup::Leaf> take_leaf();

  /// Keeps an empty cgroup for the next command, since making one costs more than a spawn.
  void keep_leaf(cgroup::Leaf leaf);

 private:
  struct Spares {
    std::mutex mutex;
    std::vector<cgroup::Leaf> leaves;
  };

  sys::Socket control_;
  sys::Fd init_;
  sys::Owner user_;
  Files files_;
  cgroup::Work work_;
  std::vector<sys::Fd> unreachable_cgroups_;  ///< Those that have no path in this mount namespace.
  std::atomic<sys::Clock::rep> paused_ = 0;   ///< The pauses' ends minus their starts.
  sys::Local<Spares> spares_ = sys::make_local<Spares>();
};

}  // namespace hutch::isolation::namespaces
