#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/sys/clock.hpp"
#include "base/sys/fd.hpp"

namespace hutch::sys {

/// A child process, which is killed and reaped when this object goes.
class Child {
 public:
  struct Options {
    std::vector<std::string> argv;  ///< The first is an absolute path.
    std::vector<std::string> environment;
    std::vector<int> fds;  ///< What it gets as 0, 1, 2, 3...; -1 is /dev/null. It gets no others.
  };

  Child() = default;
  Child(Child&& other) noexcept = default;
  Child& operator=(Child&& other) noexcept;
  ~Child() { end(); }

  /// In a session of its own, with default signals. None of our code runs in the child.
  static Result<Child> spawn(const Options& options);
  static Result<Child> adopt(pid_t pid);

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] const Fd& pidfd() const { return pidfd_; }
  explicit operator bool() const { return static_cast<bool>(pidfd_); }

  /// Reaps it, and gives its exit status as a shell would; -1 if someone else has reaped it.
  int wait();
  void end();

  /// Leaves it running.
  void release() { pidfd_.close(); }

 private:
  pid_t pid_ = 0;
  Fd pidfd_;
};

void signal_pidfd(const Fd& pidfd, int signal);

/// Whether `fd` became readable, or was hung up, by `deadline`.
bool wait_readable(int fd, Instant deadline);

/// Runs a host program from the system's directories and gives what it printed.
Result<std::string> run_tool(std::vector<std::string> argv);

/// The absolute path of a program in the system's directories. The caller's PATH is not trusted.
Result<std::string> find_tool(const std::string& name);

/// "NAME=VALUE" for each of `names` that this process has.
std::vector<std::string> own_variables(std::initializer_list<const char*> names);

/// The value of one of this process's variables; empty if it is unset.
std::string own_variable(const char* name);

}  // namespace hutch::sys
