#include "isolation/cgroup/accounting.hpp"

#include <unistd.h>

#include "base/sys/child.hpp"
#include "base/sys/installation.hpp"
#include "base/sys/text.hpp"

namespace hutch::cgroup {
namespace {

struct Unit {
  std::string name = "-.slice";
  std::string cgroup = "/";
};

std::string_view path_in_hierarchy(std::string_view memberships, std::string_view controller) {
  for (const std::string_view line : sys::split(memberships, "\n")) {
    const std::size_t first = line.find(':') + 1;
    const std::size_t second = line.find(':', first);
    if (sys::contains(sys::split(line.substr(first, second - first), ","), controller))
      return line.substr(second + 1);
  }
  return "/";
}

/// The innermost unit of the system's manager on `path`. Only a slice has units inside it.
Unit unit_at(std::string_view path) {
  Unit unit;
  for (const std::string_view part : sys::split(path, "/")) {
    const bool slice = part.ends_with(".slice");
    if (!slice && !part.ends_with(".service") && !part.ends_with(".scope")) break;
    // systemd puts an underscore before a name that could be one of the kernel's files.
    unit = {std::string(part.substr(part.starts_with('_') ? 1 : 0)),
            sys::normalise(part, unit.cgroup)};
    if (!slice) break;
  }
  return unit;
}

/// By the file in which systemd records the setting, as asking systemd takes longer than a start.
bool has_accounting(const Unit& unit) {
  return std::ranges::any_of(std::array{"system.control/", "transient/"}, [&](const char* dir) {
    const std::string file = "/run/systemd/" + (dir + unit.name) + ".d/50-CPUAccounting.conf";
    return sys::read_file(file).value_or("").find("CPUAccounting=yes") != std::string::npos;
  });
}

/// The setting may also come from the unit's file, or from the manager's defaults.
bool reports_accounting(const Unit& unit) {
  const Result<std::string> said =
      sys::run_tool({"systemctl", "show", "--property=CPUAccounting", "--", unit.name});
  return said && sys::trim(*said) == "CPUAccounting=yes";
}

Result<> turn_accounting_on(const Unit& unit) {
  TRY(sys::run_tool({"systemctl", "--runtime", "set-property", "--", unit.name,
                     "MemoryAccounting=yes", "TasksAccounting=yes", "CPUAccounting=yes"}));
  // systemd moves the processes after it has answered, and before it answers again.
  TRY(sys::run_tool({"systemctl", "show", "--property=Id", "--", unit.name}));
  return {};
}

}  // namespace

bool is_run_by_systemd() { return access("/run/systemd/system", F_OK) == 0; }

Result<bool> require_accounting(std::string_view memberships) {
  if (!is_run_by_systemd() || access(kAccountingFile, F_OK) == 0) return false;
  const Unit unit = unit_at(path_in_hierarchy(memberships, "name=systemd"));
  const bool is_placed = sys::is_within(path_in_hierarchy(memberships, "cpu"), unit.cgroup);
  if (is_placed && (has_accounting(unit) || (geteuid() != 0 && reports_accounting(unit))))
    return false;
  std::string problem = "under cgroup v1, systemd could move commands out of their limits";
  if (geteuid() == 0) {
    const Result<> turned_on = turn_accounting_on(unit);
    if (turned_on) return true;
    problem += ", and " + turned_on.error().message;
  }
  return sys::fail(
      ErrorCode::HostNotReady, problem,
      "Run " + sys::setup_command() + ", which prevents that by turning systemd's accounting on.");
}

}  // namespace hutch::cgroup
