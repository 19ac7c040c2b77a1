#pragma once

#include <deque>

#include "base/sys/child.hpp"
#include "base/wire/egress.hpp"
#include "session/store.hpp"

namespace hutch::session {

/// The owner's side of a sandbox's proxy: it reads the secrets and writes the audit log for it.
class Proxy {
 public:
  explicit Proxy(Store& store) : store_(store) {}
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  /// Gives the authorities that the sandbox should trust.
  Result<wire::Authorities> start(const Policy& policy);
  Result<> listen(const sys::Fd& socket) const;
  Result<wire::Authorities> set_rules(const Policy& policy, std::chrono::milliseconds patience);

  /// Readable when `answer` is needed. Negative once the proxy has gone, which closes the network.
  [[nodiscard]] int descriptor() const { return questions_.get(); }
  void answer();

  [[nodiscard]] std::vector<Blocked> denials_since(sys::Instant since) const;

 private:
  Result<wire::Done> record(const wire::Passed& passed);
  [[nodiscard]] Result<std::string> secret(const wire::AskSecret& asked) const;

  Store& store_;
  sys::Child process_;
  sys::Socket orders_;
  sys::Socket questions_;
  std::vector<Credential> credentials_;
  Environment variables_;  ///< The secrets that were in the starter's environment.
  std::deque<std::pair<sys::Instant, Blocked>> denials_;
};

}  // namespace hutch::session
