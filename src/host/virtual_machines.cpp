#include "host/virtual_machines.hpp"

#include <unistd.h>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "hutch/session.hpp"
#include "isolation/vm/kernel.hpp"
#include "isolation/vm/monitor.hpp"

namespace hutch::host {
namespace {

namespace vm = isolation::vm;

Result<std::string> boot_guest(const Host& host, const VirtualMachine& settings) {
  Policy policy;
  policy.isolation = Isolation::Vm;
  policy.vm = settings;
  const RunResult result = TRY(TRY(Session::single_use(host, policy)).run({.line = "uname -r"}));
  if (result.exit_code != 0)
    return sys::fail(ErrorCode::HostNotReady, "a guest ran no command: " + render(result, 400));
  return "a command ran on Linux " + sys::printable(sys::trim(result.out)) +
         (settings.accelerator == Accelerator::Kvm
              ? ", under KVM"
              : ", under emulation, which is not a security boundary");
}

Step run_step(std::string description, std::vector<std::string> tool) {
  return {std::move(description), [tool = std::move(tool)]() -> Result<> {
            TRY(sys::run_tool(tool));
            return {};
          }};
}

/// Some distributions let only root read a kernel, though anyone can download it.
Result<> open_kernel_to_users(std::vector<Step>& steps) {
  const vm::Kernel kernel = TRY(vm::find_kernel({}));
  const std::string copy = vm::kUnpackedKernels + ("/boot/" + sys::name_of(kernel.image));
  struct stat status {};
  TRY(sys::check(stat(kernel.image.c_str(), &status), "examine", kernel.image));
  if ((status.st_mode & S_IROTH) != 0 || access(copy.c_str(), F_OK) == 0) return {};
  steps.push_back(run_step("Copy " + kernel.image + " to " + copy + ", where users can read it.",
                           {"install", "-D", "-m", "0644", kernel.image, copy}));
  return {};
}

Result<> open_kvm_to(std::vector<Step>& steps, const std::string& user) {
  struct stat device {};
  if (stat(vm::kKvm, &device) < 0) return vm::check_kvm();
  constexpr mode_t kForOthers = S_IROTH | S_IWOTH;
  if ((device.st_mode & kForOthers) == kForOthers) return {};
  if (device.st_gid == 0 || (device.st_mode & S_IWGRP) == 0) {
    return sys::fail(ErrorCode::HostNotReady, "only root can open /dev/kvm",
                     "Give it to the group kvm with the mode 0660, as udev's rules do.");
  }
  const std::string group = std::to_string(device.st_gid);
  const std::string groups = TRY(sys::run_tool({"id", "-G", "--", user}));
  if (sys::contains(sys::split(groups, " \n"), group)) return {};
  steps.push_back(run_step(
      "Add " + user + " to the group that can open /dev/kvm. It takes effect at the next login.",
      {"usermod", "--append", "--groups", group, "--", user}));
  return {};
}

}  // namespace

Check check_virtual_machines(const Host& host, const Policy& policy) {
  const Result<std::string> found = boot_guest(host, policy.vm);
  if (found) return {"vm", true, *found};
  const Error& error = found.error();
  if (policy.isolation == Isolation::Vm) return {"vm", false, error.message, error.hint};
  return {"vm", true,
          "policies with isolation = \"vm\" are refused: " + error.message + ". " + error.hint};
}

Result<std::vector<Step>> plan_virtual_machines(const std::string& user) {
  TRY(vm::find_monitor());
  std::vector<Step> steps;
  TRY(open_kernel_to_users(steps));
  TRY(user.empty() ? vm::check_kvm() : open_kvm_to(steps, user));
  return steps;
}

}  // namespace hutch::host
