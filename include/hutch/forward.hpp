#pragma once

#include "hutch/session.hpp"

namespace hutch {

/// A port on the host's loopback that leads to a server in a sandbox, for as long as this lasts.
/// Every user of the host can connect to it.
class Forward {
 public:
  /// A `local_port` of 0 takes any free one.
  static Result<Forward> open(const Session& session, std::uint16_t port,
                              std::uint16_t local_port = 0);

  Forward(Forward&&) noexcept;
  Forward& operator=(Forward&&) noexcept;
  ~Forward();

  [[nodiscard]] std::uint16_t port() const;

 private:
  class Relay;
  explicit Forward(std::unique_ptr<Relay> relay);

  std::unique_ptr<Relay> relay_;
};

}  // namespace hutch
