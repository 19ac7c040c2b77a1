#include "base/sys/id_map.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"

// This is glibc's other name for clone(2). ThreadSanitizer takes any call under the usual name for
// a fork, and after one that shares memory it no longer sees the calling thread's locks.
extern "C" int unwrapped_clone(int (*)(void*), void*, int, void*, ...) asm("__clone");

namespace hutch::sys {
namespace {

/// The numbers of a map's lines: the first ID inside, the first outside, and how many.
std::vector<std::string> map_of(unsigned root, unsigned rest, bool has_range) {
  std::vector<std::string> numbers{"0", std::to_string(root), "1"};
  if (has_range)
    numbers.insert(numbers.end(), {"1", std::to_string(rest), std::to_string(IdMap::kRange - 1)});
  return numbers;
}

struct Visit {
  int user_namespace;
  const std::function<Result<>()>& work;
  std::optional<Result<>> result;
};

int visit_namespace(void* shared) {
  auto& visit = *static_cast<Visit*>(shared);
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  visit.result =
      check(setns(visit.user_namespace, CLONE_NEWUSER), "enter a user namespace").and_then([&] {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return visit.work();
      });
  return 0;
}

}  // namespace

Result<> write_id_map(pid_t process, const IdMap& ids) {
  const std::string pid = std::to_string(process);
  const Dir dir = TRY(Dir::open("/proc/" + pid));
  if (geteuid() != 0 && !ids.has_range) TRY(dir.write_control("setgroups", "deny"));
  for (const std::string kind : {"uid", "gid"}) {
    std::vector<std::string> numbers = kind == "uid"
                                           ? map_of(ids.root.uid, ids.rest.uid, ids.has_range)
                                           : map_of(ids.root.gid, ids.rest.gid, ids.has_range);
    if (geteuid() != 0 && ids.has_range) {
      numbers.insert(numbers.begin(), {"new" + kind + "map", pid});
      TRY(run_tool(std::move(numbers)));
      continue;
    }
    std::string text;
    for (std::size_t index = 0; index < numbers.size(); ++index)
      text += numbers[index] + (index % 3 == 2 ? "\n" : " ");
    TRY(dir.write_control(kind + "_map", text));
  }
  return {};
}

// With no exit signal, the caller's own handling of children never sees the child.
pid_t clone_and_wait(int (*function)(void*), void* stack_top, int flags, void* argument) {
  return unwrapped_clone(function, stack_top, CLONE_VM | CLONE_VFORK | CLONE_FILES | flags,
                         argument);
}

Result<> run_in_user_namespace(const Fd& user_namespace, const std::function<Result<>()>& work) {
  constexpr std::size_t kStack = 2 << 20;
  void* stack = mmap(nullptr, kStack, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) return fail_errno("enter a user namespace");
  mprotect(stack, getpagesize(), PROT_NONE);
  const int dumpable = prctl(PR_GET_DUMPABLE);
  Visit visit{user_namespace.get(), work};
  const pid_t pid = clone_and_wait(visit_namespace, static_cast<char*>(stack) + kStack, 0, &visit);
  const int problem = pid < 0 ? errno : EINTR;
  if (pid > 0) retry([&] { return waitpid(pid, nullptr, __WCLONE); });
  munmap(stack, kStack);
  // The kernel clears this for the shared memory when the child's IDs change.
  if (dumpable == 1) prctl(PR_SET_DUMPABLE, 1);
  if (!visit.result) return fail_errno("work in a user namespace", {}, problem);
  return *std::move(visit.result);
}

}  // namespace hutch::sys
