#include "isolation/namespaces/sysfs.hpp"

#include <unistd.h>

#include "base/sys/text.hpp"

namespace hutch::isolation::namespaces {
namespace {

using SysNode = wire::Node::Kind;

constexpr const char* kProcessors = "/sys/devices/system/cpu";

/// The caller's umask may have closed the directory to a sandbox that runs as another user.
Result<> add_cgroup(Layout& layout, const sys::Dir& cgroup, const std::string& target) {
  TRY(sys::check(fchmod(cgroup.fd().get(), 0755), "set the mode of", cgroup.path()));
  layout.add(SysNode::Bind, target, cgroup.path(), kReadOnly | MOUNT_ATTR_NOEXEC);
  return {};
}

/// Where the host's path to the session's cgroup is made again.
std::string paths_directory(const Layout& layout) { return layout.own_files() + "/cgroups/"; }

/// The parts of a cgroup's path beneath /sys/fs/cgroup. Under v1 the first names the hierarchy.
std::vector<std::string_view> parts_of(const sys::Dir& cgroup) {
  const std::string_view path = cgroup.path();
  return sys::split(path.substr(std::string_view(cgroup::kMountPoint).size()), "/");
}

// Some runtimes read the files at the top, and others add the path in /proc/self/cgroup, which is
// the host's. So that path is made to exist too. An empty cgroup is the mount point for it.
Result<std::string> add_unified(Layout& layout, const sys::Dir& work) {
  const std::vector<std::string_view> parts = parts_of(work);
  const std::string first(parts[0]);
  const std::string paths = paths_directory(layout);
  const std::string links = paths + sys::join(parts, "/");
  TRY(add_cgroup(layout, work, wire::kOwnCgroup));
  if (!layout.is_free(paths)) return "";
  TRY(work.make_dir(first, 0755));
  layout.add(SysNode::Directory, links);
  layout.add_again(SysNode::SystemDir, wire::kOwnCgroup + ("/" + first), paths + first);
  return links;
}

// Under v1 the JVM goes by the mount table. It ignores every limit unless cpuset and cpuacct are
// listed there, and it finds a memory cgroup only if the first mount of that hierarchy shows its
// top. So those are mounted, and then hidden under a directory in which the path from
// /proc/self/cgroup leads to the session's own cgroup.
void add_mounts_for_java(Layout& layout, const sys::Dir& memory, bool has_cpuacct) {
  const std::string top = std::string(wire::kOwnCgroup) + "/";
  const std::vector<std::string_view> parts = parts_of(memory);
  const std::string hierarchy = top + std::string(parts[0]);
  const std::string place = top + "java";
  layout.add(SysNode::Bind, place, hierarchy, kReadOnly);
  for (const std::string other : {"cpuset", "cpuacct"}) {
    if ((other != "cpuacct" || !has_cpuacct) && access((top + other + "/tasks").c_str(), F_OK) == 0)
      layout.add(SysNode::SystemDir, place, top + other, kReadOnly);
  }
  layout.add(SysNode::Symlink,
             paths_directory(layout) + sys::join(std::span(parts).subspan(1), "/"), hierarchy);
  layout.add_again(SysNode::SystemDir, place, paths_directory(layout));
}

Result<> add_hierarchies(Layout& layout, std::span<const cgroup::Node> work) {
  const std::string top = std::string(wire::kOwnCgroup) + "/";
  const bool has_cpuacct = std::ranges::any_of(
      work, [](const cgroup::Node& node) { return (node.controllers & cgroup::kCpuUsage) != 0; });
  for (const auto& [dir, controllers] : work) {
    if (controllers == cgroup::kPids) continue;
    if ((controllers & cgroup::kMemory) != 0) add_mounts_for_java(layout, dir, has_cpuacct);
    const std::string hierarchy(parts_of(dir)[0]);
    TRY(add_cgroup(layout, dir, top + hierarchy));
    for (const std::string_view name : sys::split(hierarchy, ",")) {
      if (name != hierarchy) layout.add(SysNode::Symlink, top + std::string(name), hierarchy);
    }
  }
  return {};
}

}  // namespace

void add_processors(Layout& layout, Profile profile) {
  if (!layout.is_free(kProcessors)) return;
  if (profile != Profile::Strict) {
    if (access(kProcessors, X_OK) == 0)
      layout.add(SysNode::SystemDir, kProcessors, kProcessors, kReadOnly | MOUNT_ATTR_NOEXEC);
    return;
  }
#ifdef __aarch64__
  // The cpuinfo library, which PyTorch and ONNX Runtime use, aborts on Arm without these.
  for (const char* name : {"/possible", "/present"}) {
    const std::string list = std::string(kProcessors) + name;
    if (Result<std::string> text = sys::read_file(list))
      layout.add(SysNode::File, list, *std::move(text));
  }
#endif
}

Result<std::string> add_cgroups(Layout& layout, std::span<const cgroup::Node> work, bool unified) {
  if (!layout.is_free(wire::kOwnCgroup)) return "";
  if (unified) return add_unified(layout, work[0].dir);
  TRY(add_hierarchies(layout, work));
  return "";
}

}  // namespace hutch::isolation::namespaces
