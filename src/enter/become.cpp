#include "enter/become.hpp"

#include <fcntl.h>
#include <grp.h>
#include <unistd.h>

#include "base/sys/text.hpp"

namespace hutch::enter {
namespace {

std::string read_accounts(const char* path) {
  constexpr std::size_t kLargest = 16 << 20;
  return sys::Fd::open(path, O_RDONLY | O_NONBLOCK)
      .and_then([&](const sys::Fd& file) { return sys::read_all(file.get(), path, kLargest); })
      .value_or("");
}

}  // namespace

Result<sys::Account> find_account(std::string_view wanted) {
  return sys::Account::find(wanted, read_accounts("/etc/passwd"), read_accounts("/etc/group"));
}

Result<> become(const sys::Account& account) {
  const auto [uid, gid] = account.owner;
  const std::string who = std::to_string(uid) + ":" + std::to_string(gid);
  TRY(sys::check(setgroups(account.groups.size(), account.groups.data()), "become the user", who));
  TRY(sys::check(setresgid(gid, gid, gid), "become the user", who));
  return sys::check(setresuid(uid, uid, uid), "become the user", who);
}

int run(std::string_view speaker, const std::string& program,
        const std::vector<std::string>& argv) {
  execvp(program.c_str(), sys::c_strings(argv).data());
  const Error error = sys::fail_errno("run", program).value();
  return complain(speaker, error.message, error.system_error == ENOENT ? 127 : 126);
}

int complain(std::string_view speaker, const std::string& message, int status) {
  (void)sys::write_all(STDERR_FILENO, std::string(speaker) + ": " + message + "\n", {});
  return status;
}

}  // namespace hutch::enter
