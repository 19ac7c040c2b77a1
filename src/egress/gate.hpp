#pragma once

#include <list>
#include <mutex>

#include "base/http/message.hpp"
#include "policy/network.hpp"

namespace hutch::egress {

/// What a client wants to do. With no method it is a tunnel, which the proxy does not read.
struct Wish {
  http::Authority destination;  ///< Normalised.
  std::string method;
  std::optional<std::string> path;          ///< Normalised; nothing if it is ambiguous.
  std::optional<std::string> literal_path;  ///< As some servers read it. A rule must match both.
};

struct Permit {
  bool may_be_private = false;
  bool is_inspected = false;
  bool has_paths = false;
  std::optional<Credential> credential;
  bool credential_is_private = false;

  bool operator==(const Permit&) const = default;
};

/// A refusal's message is written for the model.
Result<Permit> decide(const policy::Rules& rules, const Wish& wish);

/// The rules as they are now, and the transfers that are under way by them. It is thread-safe.
class Gate {
 private:
  struct Transfer {
    Wish wish;
    Permit permit;
    std::vector<int> sockets;
  };

 public:
  /// While it lasts, its sockets are shut down if the rules stop giving the same permit.
  class Pass {
   public:
    Pass(Gate& gate, std::list<Transfer>::iterator transfer) : gate_(gate), transfer_(transfer) {}
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass();

   private:
    Gate& gate_;
    std::list<Transfer>::iterator transfer_;
  };

  void set_rules(policy::Rules rules);
  [[nodiscard]] Result<Permit> decide(const Wish& wish);
  Pass admit(const Wish& wish, const Permit& permit, std::vector<int> sockets);

 private:
  void enforce(const Transfer& transfer) const;

  std::mutex mutex_;
  policy::Rules rules_;
  std::list<Transfer> transfers_;
};

}  // namespace hutch::egress
