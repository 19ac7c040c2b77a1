#pragma once

#include <algorithm>
#include <string_view>

#include "hutch/policy.hpp"

namespace hutch::policy {

inline constexpr std::uint16_t kProxyPort = 3128;

/// A guest's TMPDIR. Its /var/tmp comes over 9p, which cannot hold a socket, or resize or map a
/// file that has been unlinked. Programs do those things to their temporary files.
inline constexpr const char* kGuestsTemporary = "/dev/tmp";

/// Where the sandbox finds the authorities that it trusts, when the proxy signs for some hosts.
inline constexpr const char* kTrustDir = "/etc/hutch";
inline constexpr const char* kTrustFile = "/etc/hutch/ca-certificates.crt";
inline constexpr const char* kJavaTrustFile = "/etc/hutch/cacerts";

/// The sandbox's user when `filesystem.account` is not set.
inline constexpr const char* kDefaultAccount = "agent";

/// With `filesystem.account`, the directory of hutch's stand-in for sudo.
inline constexpr const char* kStandInsDir = "/.hutch/bin";

/// The home directory of a sandbox that has no system image.
std::string home_of(const Policy& policy);

/// Whether a variable makes a program load code before its own. Only a policy may set one.
bool loads_code(std::string_view name, std::string_view value);

Result<> check_variable(std::string_view name, std::string_view value);

/// UTF-8, with no NUL.
bool is_plain_text(std::string_view text);

/// A guest's kernel needs memory too: some for itself, and some for each page that it manages.
constexpr std::uint64_t memory_of_guest(std::uint64_t for_commands) {
  return for_commands + for_commands / 32 + (128 << 20);
}
inline constexpr std::uint64_t kMemoryOfMonitor = 192 << 20;

/// The most of the host's memory that a sandbox takes.
std::uint64_t memory_on_host(const Policy& policy);

/// Lowers `limits.memory` until the sandbox fits in `total`, if any limit would do that.
void fit_memory(Policy& policy, std::uint64_t total);

/// How many threads a pool should have: `limits.cpus`, or the host's cores if they are fewer.
int usable_cpus(const Policy& policy);

/// What every command gets. Nothing in it comes from the caller's environment.
Environment base_environment(const Policy& policy);

/// The same on an image, whose own variables are `image`. The authorities are in `trust_dir`.
Environment image_environment(const Policy& policy, const Environment& image,
                              const std::string& trust_dir);

/// How much CPU init and the proxy may each use on commands' behalf, in thousandths of a core.
inline std::uint32_t helper_millicores(const Limits& limits) {
  return static_cast<std::uint32_t>(std::clamp(limits.cpus * 500, 1.0, 1e6));
}

}  // namespace hutch::policy
