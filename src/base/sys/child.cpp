#include "base/sys/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/sys/text.hpp"

namespace hutch::sys {
namespace {

int spawn_with(pid_t& pid, const Child::Options& options, const std::vector<int>& fds) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const int count = static_cast<int>(fds.size());
  int problem = 0;
  for (int target = 0; target < count; ++target) {
    problem |= posix_spawn_file_actions_adddup2(&actions, fds[target], target);
  }
  problem |= posix_spawn_file_actions_addclosefrom_np(&actions, count);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  if (problem == 0) {
    problem = posix_spawn(&pid, options.argv[0].c_str(), &actions, &attributes,
                          c_strings(options.argv).data(), c_strings(options.environment).data());
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return problem;
}

}  // namespace

Child& Child::operator=(Child&& other) noexcept {
  end();
  pid_ = other.pid_;
  pidfd_ = std::move(other.pidfd_);
  return *this;
}

Result<Child> Child::spawn(const Options& options) {
  const Fd null = TRY(Fd::open("/dev/null", O_RDWR));
  const int count = static_cast<int>(options.fds.size());
  std::vector<Fd> moved;
  std::vector<int> fds;
  for (int fd : options.fds) {
    if (fd < 0) fd = null.get();
    // Out of the way of the numbers that are about to be filled.
    if (fd < count) {
      moved.push_back(TRY(Fd::adopt(fcntl(fd, F_DUPFD_CLOEXEC, count), "duplicate a descriptor")));
      fd = moved.back().get();
    }
    fds.push_back(fd);
  }
  pid_t pid = 0;
  if (const int problem = spawn_with(pid, options, fds)) {
    return fail_errno("start", options.argv[0], problem);
  }
  return adopt(pid);
}

Result<Child> Child::adopt(pid_t pid) {
  Child child;
  child.pid_ = pid;
  child.pidfd_ = TRY(Fd::adopt(syscall(SYS_pidfd_open, pid, 0), "watch a child process"));
  return child;
}

int Child::wait() {
  siginfo_t info{};
  const int waited = retry([&] { return waitid(P_PIDFD, pidfd_.get(), &info, WEXITED); });
  pidfd_.close();
  if (waited < 0) return -1;
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

void Child::end() {
  if (!pidfd_) return;
  signal_pidfd(pidfd_, SIGKILL);
  wait();
}

void signal_pidfd(const Fd& pidfd, int signal) {
  syscall(SYS_pidfd_send_signal, pidfd.get(), signal, nullptr, 0);
}

bool wait_readable(int fd, Instant deadline) {
  pollfd entry{.fd = fd, .events = POLLIN};
  return retry([&] { return poll(&entry, 1, poll_timeout(deadline)); }) > 0;
}

Result<std::string> find_tool(const std::string& name) {
  for (const char* dir : {"/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/", "/usr/local/bin/"}) {
    if (access((dir + name).c_str(), X_OK) == 0) return dir + name;
  }
  return fail(ErrorCode::HostNotReady, name + " is not installed");
}

Result<std::string> run_tool(std::vector<std::string> argv) {
  const std::string name = argv[0];
  argv[0] = TRY(find_tool(name));
  Pipe pipe = TRY(Pipe::make());
  Child child = TRY(Child::spawn({std::move(argv),
                                  own_variables({"PATH", "XDG_RUNTIME_DIR"}),
                                  {-1, pipe.writer.get(), pipe.writer.get()}}));
  pipe.writer.close();
  std::string output = TRY(read_all(pipe.reader.get(), name));
  const int status = child.wait();
  if (status < 0) {
    return fail(ErrorCode::HostNotReady, "cannot tell whether " + name + " worked",
                "This program ignores SIGCHLD, or reaps children that are not its own.");
  }
  if (status > 0) {
    return fail(ErrorCode::SystemError, name + " failed: " + std::string(trim(output)));
  }
  return output;
}

std::string own_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> own_variables(std::initializer_list<const char*> names) {
  std::vector<std::string> found;
  for (const char* name : names) {
    if (const char* value = std::getenv(name)) found.push_back(std::string(name) + "=" + value);
  }
  return found;
}

}  // namespace hutch::sys
