#include "base/sys/claim.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <csignal>

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"

namespace hutch::sys {

Result<std::string> claimed_name(std::string_view prefix) {
  return std::string(prefix) + "-" + std::to_string(getpid()) + "-" + TRY(random_name());
}

Result<Fd> hold_claim(const Dir& parent, const std::string& name) {
  Fd held = TRY(parent.open_file(name, O_RDONLY | O_DIRECTORY));
  TRY(check(flock(held.get(), LOCK_EX | LOCK_NB), "lock", parent.path_of(name)));
  return held;
}

std::vector<std::string> abandoned(const Dir& parent, std::string_view prefix) {
  std::vector<std::string> names;
  const pid_t self = getpid();
  for (Dir::Entry& entry : parent.entries().value_or(std::vector<Dir::Entry>())) {
    if (!entry.name.starts_with(prefix)) continue;
    const std::vector<std::string_view> parts = split(entry.name, "-");
    const pid_t pid =
        parts.size() == 3 && parts[0] == prefix ? to_integer<pid_t>(parts[1]).value_or(0) : 0;
    if (pid <= 0 || pid == self || kill(pid, 0) == 0 || errno != ESRCH) continue;
    if (hold_claim(parent, entry.name)) names.push_back(std::move(entry.name));
  }
  return names;
}

bool is_sweep_due(const Dir& parent) {
  constexpr nlink_t kFew = 128;
  // A directory has a link for each directory in it.
  const nlink_t count = parent.fd().status().value_or((struct stat){}).st_nlink;
  return count <= kFew || random_number().value_or(0) % count < kFew;
}

}  // namespace hutch::sys
