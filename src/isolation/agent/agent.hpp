#pragma once

#include <list>

#include "isolation/agent/sandbox.hpp"
#include "isolation/agent/task.hpp"

namespace hutch::isolation::vm {

/// Answers the host's requests, in the guest. Only file calls have threads of their own.
class Agent {
 public:
  explicit Agent(sys::Fd link);

  /// It returns only with an error.
  Result<> serve();

 private:
  /// A request's first lane, and the ends of all its lanes.
  struct Asked {
    sys::Socket client;
    const Tunnel::Opening& opening;
    Tunnel::Id first;
    std::vector<Tunnel::End> ends;
  };

  std::vector<Tunnel::End> accept(const Tunnel::Opening& opening, Tunnel::Id first);
  void handle(const Boot& request, Asked& asked);
  static void handle(const SetClock& request, Asked& asked);
  void handle(const Run& request, Asked& asked);
  void handle(const Connect& request, Asked& asked) const;
  void handle(const Pause& request, Asked& asked);
  void handle(const SetLimits& request, Asked& asked);
  void handle(const CountProcesses& request, Asked& asked) const;
  void handle(const FileCall& request, Asked& asked) const;
  void end_pause();
  void pass_connection_to_proxy();

  Tunnel tunnel_;
  Sandbox sandbox_;  ///< It is empty until the request to boot.
  sys::Fd proxy_listener_;
  sys::Socket pauser_;
  std::list<Task> tasks_;
};

}  // namespace hutch::isolation::vm
