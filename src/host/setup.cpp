#include "host/setup.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "host/apparmor.hpp"
#include "host/virtual_machines.hpp"
#include "isolation/cgroup/accounting.hpp"
#include "isolation/cgroup/place.hpp"
#include "isolation/host.hpp"
#include "isolation/namespaces/diagnose.hpp"
#include "policy/units.hpp"
#include "storage/disk/loop.hpp"
#include "storage/disk/prepared.hpp"

namespace hutch::host {
namespace {

struct Account {
  std::string name, home;
  sys::Owner ids;
};

Result<Account> look_up(const std::string& user) {
  const std::string entry = sys::run_tool({"getent", "passwd", "--", user}).value_or("");
  const std::vector<std::string_view> fields = sys::split(entry, ":\n");
  if (fields.size() < 6)
    return sys::fail(ErrorCode::InvalidArgument, "there is no user " + sys::quoted(user));
  return Account{std::string(fields[0]),
                 std::string(fields[fields.size() - 2]),
                 {sys::to_integer<uid_t>(fields[2]).value_or(0),
                  sys::to_integer<gid_t>(fields[3]).value_or(0)}};
}

std::string content_of(const std::string& path) {
  return std::string(sys::trim(sys::read_file(path).value_or("")));
}

Result<> allow_namespaces(std::vector<Step>& steps, const Host& host) {
  std::string settings;
  if (content_of("/proc/sys/kernel/unprivileged_userns_clone") == "0")
    settings += "kernel.unprivileged_userns_clone = 1\n";
  for (const std::string kind : {"user", "pid", "mnt", "net", "uts", "ipc"}) {
    const std::string name = "max_" + kind + "_namespaces";
    if (content_of("/proc/sys/user/" + name) == "0") settings += "user." + name + " = 16384\n";
  }
  const std::string file = "/etc/sysctl.d/60-hutch.conf";
  if (!settings.empty()) {
    const std::string whole = sys::read_file(file).value_or("") + settings;
    steps.push_back(write_and_run("Allow namespaces.", file, whole, {"sysctl", "-p", file}));
  }
  if (!isolation::namespaces::apparmor_restricts_namespaces()) return {};
  if (isolation::namespaces::in_container() && access("/sys/kernel/security/apparmor", F_OK) < 0) {
    return sys::fail(ErrorCode::HostNotReady, "this container cannot load an AppArmor profile",
                     isolation::namespaces::kAppArmorFixForContainers);
  }
  for (Step& step : TRY(plan_apparmor(TRY(isolation::helper_program(host, "hutch-init")))))
    steps.push_back(std::move(step));
  return {};
}

bool has_cgroup_v2() { return access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0; }

void turn_on_accounting(std::vector<Step>& steps) {
  if (has_cgroup_v2() || !cgroup::is_run_by_systemd() || access(cgroup::kAccountingFile, F_OK) == 0)
    return;
  steps.push_back(
      write_and_run("Keep systemd from moving commands out of their limits under cgroup v1.",
                    cgroup::kAccountingFile,
                    "[Manager]\nDefaultCPUAccounting=yes\nDefaultMemoryAccounting="
                    "yes\nDefaultTasksAccounting=yes\n",
                    {"systemctl", "daemon-reload"}));
}

void delegate_cgroups(std::vector<Step>& steps, const std::optional<Account>& account) {
  if (has_cgroup_v2()) {
    const auto delegated = sys::run_tool(
        {"systemctl", "show", "--property=DelegateControllers", "--value", "user@0.service"});
    if (!delegated || sys::contains(sys::split(*delegated, " \n"), "cpu")) return;
    steps.push_back(
        write_and_run("Give users the cpu controller. It takes effect at their next first login.",
                      "/etc/systemd/system/user@.service.d/60-hutch.conf",
                      "[Service]\nDelegate=cpu memory pids\n", {"systemctl", "daemon-reload"}));
  } else if (account) {
    const std::string cgroup = "/hutch-" + account->name;
    std::string lines;
    bool is_complete = true;
    for (const std::string controller : {"memory", "pids", "cpu", "cpuacct", "freezer"}) {
      const std::string top = cgroup::kMountPoint + ("/" + controller);
      // Only pausing needs the freezer, so a host may do without it.
      if (controller == "freezer" && access(top.c_str(), F_OK) < 0) continue;
      // The file is written whole, so it also has the lines of the cgroups that exist.
      lines += "d " + top + cgroup + " 0755 " + account->name + " - -\n";
      is_complete = is_complete && access((top + cgroup).c_str(), F_OK) == 0;
    }
    const std::string path = "/etc/tmpfiles.d" + cgroup + ".conf";
    if (is_complete) return;
    steps.push_back(write_and_run(
        "Give " + account->name + " cgroups, to use with HUTCH_CGROUP=" + cgroup + ".", path, lines,
        {"systemd-tmpfiles", "--create", path}));
  }
}

/// The image is root's, as whoever can write to it can feed the kernel a hostile filesystem.
Result<> make_volume(const std::string& image, const std::string& place, std::uint64_t size,
                     const Account& account) {
  TRY(sys::run_tool({"install", "-d", "-m", "0700", sys::parent_of(image)}));
  TRY(sys::run_tool({"runuser", "-u", account.name, "--", "mkdir", "-p", "-m", "0700", place}));
  if (TRY(sys::real_path(place)) != place || place.find_first_of(" \t\n\\") != std::string::npos) {
    return sys::fail(ErrorCode::InvalidArgument,
                     sys::quoted(place) + " has a symlink or a space in it");
  }
  TRY(disk::make_image(TRY(sys::Dir::open(sys::parent_of(image))), sys::name_of(image), size,
                       account.ids));
  const std::string options = "loop,nosuid,nodev,discard,noinit_itable,nofail";
  TRY(sys::run_tool({"mount", "-t", "ext4", "-o", options, image, place}));
  rmdir((place + "/lost+found").c_str());
  const sys::Fd table = TRY(sys::Fd::open("/etc/fstab", O_WRONLY | O_APPEND | O_CREAT, 0644));
  return sys::write_all(table.get(), image + " " + place + " ext4 " + options + " 0 0\n",
                        "/etc/fstab");
}

void prepare_volumes(std::vector<Step>& steps, const SetupRequest& request,
                     const Account& account) {
  const std::string home =
      request.home.empty() ? account.home + "/.local/state/hutch" : sys::normalise(request.home);
  for (std::uint32_t number = 1; number <= request.volumes; ++number) {
    const std::string name =
        policy::format_size(request.volume_size) + "-" + std::to_string(number);
    const std::string image = "/var/lib/hutch-volumes/" + account.name + "-" +
                              std::to_string(std::hash<std::string>()(home) % 10000) + "-" + name +
                              ".img";
    const std::string place = home + "/" + disk::kPreparedDir + "/" + name;
    if (access(image.c_str(), F_OK) == 0) continue;
    steps.push_back({"Make the sparse image " + image + ", mount it at " + place +
                         ", and add that to /etc/fstab.",
                     [=] { return make_volume(image, place, request.volume_size, account); }});
  }
}

}  // namespace

Result<std::vector<Step>> plan_setup(const Host& host, const SetupRequest& request) {
  std::optional<Account> account;
  if (!request.user.empty() && request.user != "root") account = TRY(look_up(request.user));
  if (request.volumes > 0 && !account) {
    return sys::fail(ErrorCode::InvalidArgument, "volumes are for a user other than root",
                     "Name one with --user.");
  }
  std::vector<Step> steps;
  TRY(allow_namespaces(steps, host));
  turn_on_accounting(steps);
  delegate_cgroups(steps, account);
  if (account) prepare_volumes(steps, request, *account);
  if (request.isolation != Isolation::Vm) return steps;
  for (Step& step : TRY(plan_virtual_machines(account ? account->name : "")))
    steps.push_back(std::move(step));
  return steps;
}

}  // namespace hutch::host
