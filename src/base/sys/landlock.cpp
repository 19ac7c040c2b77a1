#include "base/sys/landlock.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace hutch::sys {

int Ruleset::version() {
  return static_cast<int>(std::max(
      0L, syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION)));
}

Result<Ruleset> Ruleset::make(std::uint64_t handled) {
  const landlock_ruleset_attr attributes{.handled_access_fs = handled};
  return Ruleset(
      TRY(Fd::adopt(syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0),
                    "make a Landlock ruleset")));
}

Result<> Ruleset::allow(const std::string& path, std::uint64_t access) const {
  const Result<Fd> file = Fd::open(path, O_PATH);
  if (!file) return {};
  const landlock_path_beneath_attr rule{.allowed_access = access, .parent_fd = file->get()};
  return check(syscall(SYS_landlock_add_rule, fd_.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0),
               "add a Landlock rule for", path);
}

long Ruleset::enforce() const { return syscall(SYS_landlock_restrict_self, fd_.get(), 0); }

}  // namespace hutch::sys
