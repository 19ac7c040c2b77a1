#include "policy/syscalls/compile.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include "base/sys/text.hpp"
#include "base/wire/watched.hpp"

namespace hutch::syscalls {
namespace {

constexpr std::uint32_t kAllowed = SECCOMP_RET_ALLOW;
constexpr std::uint32_t kDenied = SECCOMP_RET_USER_NOTIF;
constexpr std::uint32_t kAbsent = SECCOMP_RET_ERRNO | ENOSYS;
constexpr wire::Marks kMarks{0x1111'2222'3333'4444, 0x5555'6666'7777'8888, 0x9999'aaaa'bbbb'cccc};

/// Runs a program as the kernel would.
std::uint32_t evaluate(const std::vector<sock_filter>& program, const seccomp_data& call) {
  std::uint32_t held = 0;
  for (std::size_t at = 0;; ++at) {
    const sock_filter& step = program.at(at);
    switch (step.code) {
      case BPF_RET | BPF_K: return step.k;
      case BPF_LD | BPF_W | BPF_ABS:
        std::memcpy(&held, reinterpret_cast<const char*>(&call) + step.k, 4);
        break;
      case BPF_ALU | BPF_AND | BPF_K: held &= step.k; break;
      case BPF_JMP | BPF_JA: at += step.k; break;
      case BPF_JMP | BPF_JEQ | BPF_K: at += held == step.k ? step.jt : step.jf; break;
      case BPF_JMP | BPF_JGE | BPF_K: at += held >= step.k ? step.jt : step.jf; break;
      case BPF_JMP | BPF_JSET | BPF_K: at += (held & step.k) != 0 ? step.jt : step.jf; break;
      default: throw std::runtime_error("unknown instruction");
    }
  }
}

class Filter : public testing::TestWithParam<Arch> {
 protected:
  static std::uint32_t audit_arch() {
    return GetParam() == Arch::X8664 ? AUDIT_ARCH_X86_64 : AUDIT_ARCH_AARCH64;
  }

  std::uint32_t verdict(int number, std::array<std::uint64_t, 6> arguments = {}) const {
    seccomp_data call{number, audit_arch()};
    std::ranges::copy(arguments, call.args);
    return evaluate(program_, call);
  }
  std::uint32_t verdict(std::string_view name, std::array<std::uint64_t, 6> arguments = {}) const {
    return verdict(number_of(name, GetParam()).value(), arguments);
  }
  void recompile(Options options) {
    options.arch = GetParam();
    program_ = compile(options);
  }

  std::vector<sock_filter> program_ = compile({.arch = GetParam(), .marks = kMarks});
};

TEST_P(Filter, NumbersAgreeWithLibseccomp) {
  int compared = 0;
  for (int number = 0; number < kTableSize; ++number) {
    const std::unique_ptr<char, decltype(&free)> name(
        seccomp_syscall_resolve_num_arch(audit_arch(), number), free);
    if (!name) continue;
    EXPECT_EQ(name_of(number, GetParam()), name.get());
    ++compared;
  }
  EXPECT_GT(compared, 300);
}

TEST_P(Filter, EveryNumberGetsItsGroupsVerdict) {
  for (int number = 0; number < 2000; ++number) {
    const std::string_view name = name_of(number, GetParam());
    const auto* group = std::ranges::find_if(
        kAllowlist, [&](const Group& g) { return sys::contains(sys::split(g.names, " "), name); });
    const bool in_a_gap = number >= (GetParam() == Arch::X8664 ? kX8664Count : kAarch64Count);
    if (name.empty()) {
      EXPECT_EQ(verdict(number), in_a_gap ? kAbsent : kDenied) << number;
    } else if (group == kAllowlist.end() || group->rule == Rule::Forbidden ||
               group->rule == Rule::InitOnly) {
      EXPECT_EQ(verdict(number), kDenied) << name;
    } else if (group->rule != Rule::Socket && group->rule != Rule::Ioctl) {
      EXPECT_EQ(
          verdict(number),
          group->rule == Rule::Absent || group->rule == Rule::AbsentButForInit ? kAbsent : kAllowed)
          << name;
    }
  }
}

TEST_P(Filter, DeniesOtherAbis) {
  EXPECT_EQ(evaluate(program_, {3, AUDIT_ARCH_I386}), kDenied);
  EXPECT_EQ(evaluate(program_, {3, AUDIT_ARCH_ARM}), kDenied);
  EXPECT_EQ(verdict(0x40000000 | 39), kDenied);
}

TEST_P(Filter, TestsArguments) {
  for (const unsigned flag :
       {CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWNET, CLONE_NEWPID, CLONE_NEWCGROUP}) {
    EXPECT_EQ(verdict("clone", {flag | SIGCHLD}), kDenied);
  }
  EXPECT_EQ(verdict("socket", {AF_INET6, SOCK_STREAM | SOCK_CLOEXEC}), kAllowed);
  EXPECT_EQ(verdict("socket", {AF_VSOCK, SOCK_STREAM}), kDenied);
  EXPECT_EQ(verdict("socket", {AF_NETLINK, SOCK_RAW, 12}), SECCOMP_RET_ERRNO | EPROTONOSUPPORT);
  EXPECT_EQ(verdict("ioctl", {0, TIOCGWINSZ}), kAllowed);
  EXPECT_EQ(verdict("ioctl", {0, TIOCSTI | 1ULL << 32}), kDenied);
  EXPECT_EQ(verdict("ioctl", {0, 0x401c5820 /* FS_IOC_FSSETXATTR */}), SECCOMP_RET_ERRNO | ENOTTY);
  EXPECT_EQ(verdict("openat", {0, 0, O_CREAT, 04755}), SECCOMP_RET_ERRNO | EPERM);
  EXPECT_EQ(verdict("openat", {0, 0, O_RDONLY, 04755}), kAllowed);
  EXPECT_EQ(verdict("fchmodat", {0, 0, 02755}), kDenied);
}

TEST_P(Filter, KnowsInitByAllOfItsSecretAndOnlyForAFewCalls) {
  EXPECT_EQ(verdict("ptrace", {0, 0, 0, 0, kMarks.trusted_low, kMarks.trusted_high}), kAllowed);
  EXPECT_EQ(verdict("mount", {0, 0, 0, 0, kMarks.trusted_low, kMarks.trusted_high}), kDenied);
  for (int bit = 0; bit < 64; ++bit) {
    EXPECT_EQ(
        verdict("ptrace", {0, 0, 0, 0, kMarks.trusted_low ^ 1ULL << bit, kMarks.trusted_high}),
        kDenied);
    EXPECT_EQ(
        verdict("ptrace", {0, 0, 0, 0, kMarks.trusted_low, kMarks.trusted_high ^ 1ULL << bit}),
        kDenied);
  }
}

TEST_P(Filter, NoOptionAllowsAForbiddenCall) {
  const std::vector<std::string_view> names = all_names();
  recompile({.deny_unknown = true,
             .added = {names.begin(), names.end()},
             .watch = wire::Watch::Everything,
             .marks = kMarks});
  EXPECT_EQ(verdict("acct"), kAllowed);
  EXPECT_EQ(verdict("connect"), SECCOMP_RET_TRACE);
  EXPECT_EQ(verdict(900), kDenied);
  EXPECT_EQ(verdict("io_uring_setup"), kAbsent);
  for (const char* name : {"mount", "unshare", "setns", "bpf", "keyctl", "ptrace", "init_module"}) {
    EXPECT_EQ(verdict(name, {0, 0, 0, 0, kMarks.unwatched}), kDenied) << name;
  }
}

// Init lets a notified call run because of its number alone, so no such number may ever be denied.
TEST(WatchedCalls, AreNeverDenied) {
  constexpr std::uint32_t kArch =
      kNativeArch == Arch::X8664 ? AUDIT_ARCH_X86_64 : AUDIT_ARCH_AARCH64;
  int denials = 0;
  for (int choice = 0; choice < 48; ++choice) {
    const auto program = compile({.deny_unknown = (choice & 1) != 0,
                                  .watch = static_cast<wire::Watch>(choice >> 4),
                                  .marks = kMarks,
                                  .debugging = (choice & 2) != 0,
                                  .root_inside = (choice & 4) != 0,
                                  .pretends_users = (choice & 8) != 0});
    for (int number = 0; number < kTableSize; ++number) {
      const wire::PathCall* named = wire::find_path_call(number);
      const bool lets_run = named != nullptr && named->is_never_denied();
      for (const std::uint64_t argument : {0ULL, 06755ULL, 06755ULL | O_CREAT, ~0ULL}) {
        seccomp_data call{number, kArch};
        std::ranges::fill(call.args, argument);
        const std::uint32_t verdict = evaluate(program, call);
        ASSERT_NE(verdict, lets_run ? kDenied : wire::kShowToInit) << name_of(number);
        denials += named != nullptr && verdict == kDenied ? 1 : 0;
      }
    }
  }
  EXPECT_GT(denials, 0);
}

TEST(WatchedCalls, LeaveOutReadsAtTheStandardLevel) {
  constexpr std::uint32_t kArch =
      kNativeArch == Arch::X8664 ? AUDIT_ARCH_X86_64 : AUDIT_ARCH_AARCH64;
  const auto program = compile({.watch = wire::Watch::Refusals, .marks = kMarks});
  EXPECT_EQ(evaluate(program, {SYS_openat, kArch, 0, {0, 0, O_RDONLY}}), kAllowed);
  EXPECT_EQ(evaluate(program, {SYS_statx, kArch}), kAllowed);
  for (const std::uint64_t flags : {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC})
    EXPECT_NE(evaluate(program, {SYS_openat, kArch, 0, {0, 0, flags}}), kAllowed);
}

INSTANTIATE_TEST_SUITE_P(Each, Filter, testing::Values(Arch::X8664, Arch::Aarch64),
                         [](const auto& named) {
                           return named.param == Arch::X8664 ? "x86_64" : "aarch64";
                         });

}  // namespace
}  // namespace hutch::syscalls
