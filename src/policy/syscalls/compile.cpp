#include "policy/syscalls/compile.hpp"

#include <fcntl.h>
#include <linux/audit.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <span>

#include "base/wire/watched.hpp"
#include "policy/syscalls/assembler.hpp"

namespace hutch::syscalls {
namespace {

using Label = Assembler::Label;

constexpr std::uint32_t kSetId = S_ISUID | S_ISGID;
constexpr std::uint32_t kX32Bit = 0x40000000;

class Compiler : Assembler {
 public:
  explicit Compiler(const Options& options) : options_(options) {}

  std::vector<sock_filter> compile() && {
    const std::vector<Range> ranges = find_ranges();
    const Label by_number = load(offsetof(seccomp_data, nr), search(ranges));
    const bool x86 = options_.arch == Arch::X8664;
    load(offsetof(seccomp_data, arch),
         if_equal(x86 ? AUDIT_ARCH_X86_64 : AUDIT_ARCH_AARCH64, by_number, deny_));
    return finish();
  }

 private:
  /// The numbers from `first` up to the next range go to `label`.
  struct Range {
    std::uint32_t first;
    Label label;
  };

  std::vector<Range> find_ranges() {
    std::array<Rule, kTableSize> rules = rules_for(options_.arch);
    for (const std::string& name : options_.added) {
      const std::optional<int> number = number_of(name, options_.arch);
      if (!number || !can_be_added(name)) continue;
      if (rules[*number] == Rule::Deny || rules[*number] == Rule::Absent) {
        rules[*number] = Rule::Allow;
      }
    }
    for (const char* name : kForDebugging) {
      const std::optional<int> number = number_of(name, options_.arch);
      if (number && options_.debugging) rules[*number] = Rule::Allow;
    }
    for (const char* name : kPretended) {
      if (!options_.pretends_users) break;
      if (const auto number = number_of(name, options_.arch)) rules[*number] = Rule::Pretended;
    }
    // `su -` makes this call through PAM, and goes on if it is absent.
    if (const auto number =
            options_.root_inside ? number_of("keyctl", options_.arch) : std::nullopt)
      rules[*number] = Rule::Absent;

    std::vector<Range> ranges;
    const auto extend = [&](std::uint32_t first, Label label) {
      if (ranges.empty() || ranges.back().label != label) ranges.push_back({first, label});
    };
    const Label unknown = options_.deny_unknown ? deny_ : fail_with(ENOSYS);
    const int gap = options_.arch == Arch::X8664 ? kX8664Count : kAarch64Count;
    std::map<std::pair<Rule, Label>, Label> labels;
    for (int number = 0; number < kTableSize; ++number) {
      const Label proceed = watch_path(number);
      const auto [known, fresh] = labels.try_emplace({rules[number], proceed});
      if (fresh) known->second = emit(rules[number], proceed);
      extend(number, number >= gap && number < kFirstShared ? unknown : known->second);
    }
    extend(kTableSize, unknown);
    extend(kX32Bit, deny_);
    // A tracer or another filter skips a call by making it -1.
    extend(UINT32_MAX, fail_with(ENOSYS));
    return ranges;
  }

  // The kernel compiles a filter, and tries it on every number, at each start: so it is a search
  // over ranges, not a test for each call.
  Label search(std::span<const Range> ranges) {  // NOLINT(misc-no-recursion): 8 levels deep
    if (ranges.size() == 1) return ranges[0].label;
    const std::size_t half = ranges.size() / 2;
    const Label upper = search(ranges.subspan(half));
    return if_at_least(ranges[half].first, upper, search(ranges.first(half)));
  }

  Label emit(Rule rule, Label proceed) {
    switch (rule) {
      case Rule::Allow: return proceed;
      case Rule::Absent: return fail_with(ENOSYS);
      case Rule::Pretended: return fail_with(0);
      case Rule::InitOnly: return if_init(deny_);
      case Rule::AbsentButForInit: return if_init(fail_with(ENOSYS));
      case Rule::Clone: return clone();
      case Rule::Socket: return socket();
      case Rule::Ioctl: return ioctl();
      case Rule::SetLimit: return load(low(0), if_equal(RLIMIT_CORE, fail_with(0), allow_));
      case Rule::ProcessLimit: return process_limit();
      case Rule::Schedule: return unless_at_init(0, allow_);
      case Rule::Priority: return priority(PRIO_USER);
      case Rule::IoPriority: return priority(3 /* IOPRIO_WHO_USER */);
      // A set-id file would work on the host, where `nosuid` does not reach. A filter cannot tell
      // a file from a directory, whose bit is harmless, so init makes these changes itself.
      case Rule::ModeIn1: return load(low(1), if_any_bit(kSetId, deny_, proceed));
      case Rule::ModeIn2: return load(low(2), if_any_bit(kSetId, if_init(deny_), proceed));
      case Rule::OpenFlagsIn1: return open(1, proceed);
      case Rule::OpenFlagsIn2: return open(2, proceed);
      case Rule::CreateModeIn1: return create(1, proceed);
      case Rule::CreateModeIn2: return create(2, proceed);
      case Rule::Addressed: return watched(SECCOMP_RET_TRACE);
      case Rule::SendTo: return send_to();
      case Rule::Deny:
      case Rule::Forbidden: break;
    }
    return deny_;
  }

  Label fail_with(int error) { return give(SECCOMP_RET_ERRNO | error); }

  /// Init lives under this filter too. Its secret rides in two arguments that these calls lack.
  Label if_init(Label otherwise) {
    const Label second = if_argument_is(5, options_.marks.trusted_high, allow_, otherwise);
    return if_argument_is(4, options_.marks.trusted_low, second, otherwise);
  }

  Label watched(std::uint32_t verdict) {
    if (options_.watch == wire::Watch::Nothing) return allow_;
    const auto [known, fresh] = watched_.try_emplace(verdict);
    if (fresh) known->second = if_argument_is(4, options_.marks.unwatched, allow_, give(verdict));
    return known->second;
  }

  /// What follows once a call is allowed.
  Label watch_path(int number) {
    using Use = wire::PathCall::Use;
    const wire::PathCall* call = wire::find_path_call(number);
    const bool everything = options_.watch == wire::Watch::Everything;
    if (call == nullptr || options_.arch != kNativeArch || options_.watch == wire::Watch::Nothing ||
        (call->use == Use::Look && !everything)) {
      return allow_;
    }
    // A notification is several times quicker than a stop for the tracer. But it gives no result,
    // and a signal can interrupt it, which init can undo only on x86-64.
    const bool notifies = call->is_never_denied() && kNativeArch == Arch::X8664 &&
                          !(call->use == Use::Run && everything);
    const Label shown = watched(notifies ? wire::kShowToInit : SECCOMP_RET_TRACE);
    if (call->use == Use::Open && !everything)
      return load(low(call->path + 1), if_any_bit(wire::kWritingFlags, shown, allow_));
    // With this flag it is fstat(3), which names no path.
    if (number == SYS_newfstatat || number == SYS_statx)
      return load(low(number == SYS_statx ? 2 : 3), if_any_bit(AT_EMPTY_PATH, allow_, shown));
    return shown;
  }

  /// With no address it is send(2), which is common and says nothing new.
  Label send_to() {
    if (options_.watch == wire::Watch::Nothing) return allow_;
    return load(low(5), if_equal(0, allow_, give(SECCOMP_RET_TRACE)));
  }

  Label clone() {
    constexpr std::uint32_t kNamespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS |
                                          CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |
                                          CLONE_NEWNET;
    return load(low(0), if_any_bit(kNamespaces, deny_, allow_));
  }

  /// A network namespace does not confine every family (vsock), and an odd protocol makes the
  /// kernel load a module.
  Label socket() {
    const Label no_protocol = fail_with(EPROTONOSUPPORT);
    const Label netlink = load(low(2), if_equal(0 /* NETLINK_ROUTE */, allow_, no_protocol));
    const Label protocol =
        load(low(2), if_one_of({0, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6}, allow_,
                               no_protocol));
    const Label inet =
        load(low(1), if_any_bit(0xc /* types past SOCK_RAW */, no_protocol, protocol));
    const Label other = if_equal(AF_NETLINK, netlink, deny_);
    return load(low(0), if_equal(AF_UNIX, allow_, if_one_of({AF_INET, AF_INET6}, inet, other)));
  }

  /// The kernel takes only the low half of a request. A filesystem's own requests could move a
  /// file out of its quota, so only terminal, socket and a few harmless file ones get through.
  Label ioctl() {
    constexpr std::uint32_t kClone = 0x40049409;
    constexpr std::uint32_t kCloneRange = 0x4020940d;
    constexpr std::uint32_t kGetFlags = 0x80086601;
    constexpr std::uint32_t kExtentMap = 0xc020660b;
    const Label unsupported = fail_with(ENOTTY);
    constexpr std::uint32_t kOfKvm = 0xae00;
    const Label other = options_.kvm ? if_equal(kOfKvm, allow_, unsupported) : unsupported;
    Label next = mask(0xff00, if_one_of({'T' << 8, 0x8900}, allow_, other));
    // Init receives from and answers its seccomp listener, which no command holds.
    next = if_one_of({kClone, kCloneRange, kGetFlags, kExtentMap, SECCOMP_IOCTL_NOTIF_RECV,
                      SECCOMP_IOCTL_NOTIF_SEND, wire::kSetListenerFlags},
                     allow_, next);
    next = if_equal(TIOCSETD, unsupported, next);
    return load(low(1), if_one_of({TIOCSTI, TIOCLINUX}, deny_, next));
  }

  /// Only a core limit of exactly 1 stops a piped `core_pattern` from carrying memory to the host,
  /// so changing it does nothing and succeeds.
  Label process_limit() {
    const Label core = if_argument_is(2, 0, allow_, fail_with(0));
    const Label resource = load(low(1), if_equal(RLIMIT_CORE, core, allow_));
    return unless_at_init(0, resource);
  }

  /// Later commands inherit init's limits and priority, so no command may lower them.
  Label unless_at_init(int process, Label proceed) {
    return load(low(process), if_equal(1, fail_with(EPERM), proceed));
  }

  Label priority(std::uint32_t whole_user) {
    const Label one_process = unless_at_init(1, allow_);
    return load(low(0), if_equal(whole_user, fail_with(EPERM), one_process));
  }

  Label create(int mode, Label proceed) {
    return load(low(mode), if_any_bit(kSetId, fail_with(EPERM), proceed));
  }

  Label open(int flags, Label proceed) {
    constexpr std::uint32_t kCreates = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
    return load(low(flags), if_any_bit(kCreates, create(flags + 1, proceed), proceed));
  }

  const Options& options_;
  Label allow_ = give(SECCOMP_RET_ALLOW);
  Label deny_ = give(SECCOMP_RET_USER_NOTIF);
  std::map<std::uint32_t, Label> watched_;
};

}  // namespace

std::vector<sock_filter> compile(const Options& options) { return Compiler(options).compile(); }

}  // namespace hutch::syscalls
