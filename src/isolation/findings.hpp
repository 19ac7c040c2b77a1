#pragma once

#include "audit/event.hpp"
#include "base/wire/messages.hpp"
#include "base/wire/plan.hpp"
#include "hutch/policy.hpp"

/// From what init saw and the kernel counted to what the model and the operator are told. Nothing
/// here looks at the host, so a report cannot reveal what exists there.
namespace hutch::isolation {

/// A hint that is guessed from a command's output has the same words as the entry for what init
/// saw, so that a text with both can say them once.
inline constexpr const char* kUploadsAdvice =
    "Uploads are read-only. Copy the file into /workspace and change the copy.";
inline constexpr const char* kSystemAdvice =
    "The system is read-only. Write in the workspace, the home directory or /tmp.";
std::string noexec_advice(std::string_view mount);

/// Which paths init is to report on.
void set_watched_paths(wire::Plan& plan, const Policy& policy);

class Findings {
 public:
  explicit Findings(const Policy& policy) : policy_(policy) {}

  void add(const wire::Report& report);

  /// A repeat is counted, not listed.
  void add(Blocked entry, std::chrono::microseconds at = {});

  /// `key` is the limit's name under [limits].
  void add_limit(std::string_view key, std::uint64_t count = 1);

  std::vector<Blocked> blocked;
  std::vector<audit::Activity> activity;
  bool used_proxy = false;
  bool syscall_denied = false;  ///< A process was killed for a system call.

 private:
  void add(const wire::Observation& seen);
  void add_path(const wire::Observation& seen);

  const Policy& policy_;
};

/// The hint for an attempt to reach the network directly.
std::string no_network(const Policy& policy);

Blocked refused_command(const Policy& policy, std::string action, const std::string& name);

}  // namespace hutch::isolation
