#include "front/args/policy_options.hpp"

#include "base/sys/error.hpp"
#include "policy/keys.hpp"

namespace hutch::args {

void PolicyOptions::add_to(Parser& parser) {
  parser.optional("-p,--policy", "FILE", file, "A policy file")
      .optional("--profile", "NAME", profile, "default, strict or coding")
      .optional("--image", "NAME", image, "An image or a template to start from")
      .optional("--isolation", "KIND", isolation, "namespaces, or vm for a kernel of its own")
      .optional("--timeout", "30s", timeout, "How long a command may take")
      .optional("--memory", "512M", memory, "Memory for the whole session")
      .optional("--pids", "100", pids, "Processes and threads for the whole session")
      .optional("--cpus", "1.5", cpus, "CPUs for the whole session")
      .optional("--disk", "1G", disk, "Disk space for the whole session");
}

Result<Policy> PolicyOptions::policy(const Policy& base, const Loader& load) const {
  const auto set = [](Policy& policy, const char* key, const std::optional<std::string>& text) {
    return (text ? policy::set_key(policy, key, *text) : Result<>()).map_error([](Error error) {
      error.code = ErrorCode::InvalidArgument;
      return error;
    });
  };
  Policy named;
  TRY(set(named, "profile", profile));
  Policy chosen = profile && named.profile != base.profile ? Policy::of(named.profile) : base;
  if (file) chosen = TRY(load(*file, profile ? std::optional(named.profile) : std::nullopt));
  if (image == "") return sys::fail(ErrorCode::InvalidArgument, "--image is empty");
  TRY(set(chosen, "filesystem.image", image));
  TRY(set(chosen, "isolation", isolation));
  TRY(set(chosen, "limits.timeout", timeout));
  TRY(set(chosen, "limits.memory", memory));
  TRY(set(chosen, "limits.pids", pids));
  TRY(set(chosen, "limits.cpus", cpus));
  TRY(set(chosen, "limits.disk", disk));
  return chosen;
}

}  // namespace hutch::args
