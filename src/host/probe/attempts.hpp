#pragma once

#include "base/sys/text.hpp"
#include "host/probe/probes.hpp"

namespace hutch::probe {

using Arguments = std::span<const std::string>;

class Attempts {
 public:
  void got_through(bool succeeded, const std::string& what) {
    if (succeeded && !sys::contains(breaches, what)) breaches.push_back(what);
  }
  Breaches breaches;
};

}  // namespace hutch::probe
