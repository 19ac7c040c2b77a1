#pragma once

#include "init/command.hpp"

namespace hutch::init {

/// The commands are frozen while this lasts.
///
/// Init does the freezing, because only it knows that no command is being started at that moment.
/// It also outlives the sandbox's owner, so it can thaw what would otherwise never die.
class Pause {
 public:
  /// `fds` are in the order of `wire::Pause::Slot`.
  Pause(wire::Pause request, std::span<sys::Fd> fds, Commands& commands);
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();

  /// Freezes the commands and answers the host. Says whether that worked.
  bool begin();

  /// Under cgroup v1 a frozen process cannot die. So this thaws the commands for as long as one of
  /// them is being killed.
  Result<> allow_for_kills();

  /// It becomes readable when the host ends the pause.
  [[nodiscard]] int channel() const { return channel_.get(); }

 private:
  Result<> set_frozen(bool frozen);
  [[nodiscard]] Result<> move_commands_in() const;

  wire::Pause request_;
  Commands& commands_;
  sys::Socket channel_;
  sys::Fd state_;
  sys::Fd entry_;
  bool frozen_ = false;
};

}  // namespace hutch::init
