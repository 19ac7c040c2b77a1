#include "policy/describe.hpp"

#include "base/sys/text.hpp"
#include "policy/environment.hpp"
#include "policy/units.hpp"

namespace hutch::policy {
namespace {

class Description {
 public:
  explicit Description(const Expanded& expanded) : expanded_(expanded), policy_(expanded.policy) {}

  std::string write() && {
    line("Profile", std::array{"default", "strict", "coding"}[static_cast<int>(policy_.profile)]);
    for (const Bundle& bundle : expanded_.bundles)
      line("Tools", bundle.name + ": " + bundle.description);
    isolation();
    files();
    programs();
    network();
    limits();
    const bool has_image = !policy_.filesystem.image.empty();
    if (has_image) line("Variables", "those of the image or template");
    for (const auto& [name, value] : has_image ? policy_.environment : base_environment(policy_)) {
      const std::string& key = name;
      line("Variables", name + "=" + value + origin([&](const Bundle& bundle) {
                          return bundle.environment.contains(key);
                        }));
    }
    constexpr std::array kWatched{
        "commands, and denied syscalls, limits and variables",
        "commands, denials, refused writes, and the names and addresses that they try",
        "commands, denials, every program run, and sensitive paths"};
    const bool watches_less = policy_.debugging && policy_.audit.level != AuditLevel::Minimal;
    line("Audit", watches_less ? "commands, denials, and the names that they look up; debugging "
                                 "leaves out addresses, programs and paths"
                               : kWatched[static_cast<int>(policy_.audit.level)]);
    for (const std::string& path : policy_.audit.sensitive) line("Audit", "attempts on " + path);
    return std::move(text_);
  }

 private:
  void isolation() {
    if (policy_.isolation != Isolation::Vm) return;
    line("Isolation", policy_.vm.accelerator == Accelerator::Kvm
                          ? "a kernel of its own, in a virtual machine on KVM"
                          : "a kernel of its own, in an emulated machine; emulation is for tests, "
                            "and is not a security boundary");
    if (!policy_.vm.kernel.empty()) line("Isolation", "the kernel is " + policy_.vm.kernel);
  }

  void files() {
    const Filesystem& files = policy_.filesystem;
    const std::string system = files.root == "/" ? "the host" : files.root;
    line("Reads", (files.image.empty() ? "programs and libraries from " + system
                                       : "the image or template " + files.image) +
                      ", and /workspace/uploads");
    mounts("Reads", false);
    line("Writes", files.image.empty()
                       ? "/workspace, " + home_of(policy_) + " and /var/tmp, which are kept"
                       : "its own copy of all that is in that, which is kept");
    line("Writes",
         "/tmp, up to " + format_size(policy_.limits.tmp) +
             (files.tmp_exec ? ", where programs can run" : ", where programs cannot run"));
    mounts("Writes", true);
    if (policy_.profile == Profile::Coding)
      line("Protects", ".git/hooks and .git/config, in a workspace of your own");
    for (const std::string& path : files.protect) line("Protects", path);
    for (const std::string& path : files.hide) line("Hides", path);
  }

  void mounts(std::string_view heading, bool writable) {
    for (const Mount& mount : policy_.filesystem.mounts) {
      if (mount.writable != writable) continue;
      line(heading,
           mount.target + ", which is the host's " + mount.source +
               origin([&](const Bundle& bundle) { return sys::contains(bundle.mounts, mount); }));
    }
  }

  void programs() {
    if (!policy_.commands) line("Runs", "any program");
    std::map<std::string, std::vector<std::string>> by_origin;
    for (const std::string& name : policy_.commands.value_or(std::set<std::string>())) {
      by_origin[origin([&](const Bundle& bundle) { return sys::contains(bundle.commands, name); })]
          .push_back(name);
    }
    if (policy_.commands) line("Runs", "the shell and its built-ins");
    for (const auto& [from, names] : by_origin) line("Runs", sys::join(names, " ") + from);
    if (!expanded_.helpers.empty())
      line("Runs", "as their helpers: " + sys::join(expanded_.helpers, " "));
    line("Runs", policy_.leftovers == Leftovers::Keep
                     ? "what a command leaves running becomes a job"
                     : "what a command leaves running is killed");
    line("Runs", policy_.shell_state == ShellState::Keep
                     ? "each line in a shell that remembers its directory and variables"
                     : "each line in a fresh shell");
    line("Syscalls", policy_.profile == Profile::Coding
                         ? "the built-in allowlist; any other call fails with EPERM"
                         : "the built-in allowlist");
    if (policy_.debugging) line("Syscalls", "ptrace, on the session's own processes");
    for (const std::string& name : policy_.syscalls) {
      line("Syscalls", name + origin([&](const Bundle& bundle) {
                         return sys::contains(bundle.syscalls, name);
                       }));
    }
  }

  void network() {
    if (policy_.network.empty()) line("Network", "none");
    for (const NetworkRule& rule : policy_.network) {
      std::string text = (rule.methods.empty() ? "any request" : sys::join(rule.methods, ", ")) +
                         " to " + rule.host + " on port";
      for (const std::uint16_t port : rule.ports) text += " " + std::to_string(port);
      if (!rule.paths.empty()) text += ", for " + sys::join(rule.paths, " ");
      if (rule.is_private) text += ", even at a private address";
      if (rule.credential) text += ", with a secret added as " + rule.credential->header;
      line("Network", text);
    }
  }

  void limits() {
    const Limits& limits = policy_.limits;
    line("Limits", format_size(limits.memory) + " of memory with no swap, " +
                       std::to_string(limits.pids) + " processes and threads, " +
                       format_number(limits.cpus) + " CPUs");
    line("Limits", format_duration(limits.timeout) + " a command, " +
                       format_size(limits.file_size) + " a file, " + format_size(limits.output) +
                       " of each output captured");
    const bool hard = limits.disk_enforcement == DiskEnforcement::Hard;
    line("Limits", limits.disk
                       ? format_size(*limits.disk) + " of disk, " + (hard ? "hard" : "by watchdog")
                       : "no cap on disk");
    line("Limits", (limits.snapshots ? format_size(*limits.snapshots) + " of snapshots"
                                     : "no cap on the size of snapshots") +
                       ", " + format_size(limits.audit) + " of audit log");
  }

  std::string origin(auto has) const {
    const auto bundle = std::ranges::find_if(expanded_.bundles, has);
    return bundle == expanded_.bundles.end() ? "" : " (from the tool " + bundle->name + ")";
  }

  void line(std::string_view heading, const std::string& text) {
    std::string label(std::exchange(heading_, heading) == heading ? "" : heading);
    label.resize(11, ' ');
    text_ += label + sys::printable(text) + "\n";
  }

  const Expanded& expanded_;
  const Policy& policy_;
  std::string_view heading_;
  std::string text_;
};

}  // namespace

std::string describe(const Expanded& expanded) { return Description(expanded).write(); }

}  // namespace hutch::policy
