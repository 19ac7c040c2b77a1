#pragma once

#include "isolation/channel/messages.hpp"
#include "isolation/namespaces/machine.hpp"

namespace hutch::isolation::vm {

/// The sandbox in which a guest runs commands. It has all the layers that one on the host has.
struct Sandbox {
  Limits limits;
  sys::Local<namespaces::Machine> machine;
  std::shared_ptr<namespaces::Guest> guest;

  static Result<Sandbox> start(const Boot& boot);
};

}  // namespace hutch::isolation::vm
