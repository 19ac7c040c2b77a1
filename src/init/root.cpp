#include "init/root.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sys/mount.hpp"
#include "base/sys/text.hpp"

namespace hutch::init {
namespace {

using Node = wire::Node::Kind;

Result<sys::Fd> open_source(const wire::Node& node, std::vector<sys::Fd>& fds) {
  sys::Fd mount = node.kind == Node::Attach
                      ? std::move(fds.at(node.fd))
                      : TRY(sys::clone_mount(TRY(sys::open_host_path(node.source)), node.source));
  TRY(sys::restrict_mount(mount, node.attributes | MOUNT_ATTR_NOSUID, node.source));
  return mount;
}

Result<> make_dir(const sys::Dir& root, const std::string& path) {
  return root.make_dir(path, 0755);
}

/// An image may have it already. It must then be no symlink, as later nodes are made through it.
Result<> make_dir_if_missing(const sys::Dir& root, const std::string& path) {
  Result<> made = make_dir(root, path);
  if (made || made.error().system_error != EEXIST) return made;
  TRY(root.open_file(path, O_PATH | O_DIRECTORY));
  return {};
}

/// Mounts on `target`, which is made unless a mount above it has it. It may be in the workspace,
/// so it is opened with no symlink followed.
Result<> mount_at(const sys::Dir& root, const std::string& target, const sys::Fd& mount) {
  const long found =
      sys::open_resolved(root.fd().get(), target, O_PATH, 0, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
  sys::Fd place(static_cast<int>(found));
  if (!place && errno != ENOENT) return sys::fail_errno("mount on", root.path_of(target));
  if (!place && S_ISDIR(TRY(mount.status()).st_mode)) {
    TRY(make_dir(root, target));
    place = TRY(root.open_file(target, O_PATH));
  } else if (!place) {
    place = TRY(root.open_file(target, O_RDONLY | O_CREAT | O_EXCL, 0444));
  }
  return sys::attach_mount(mount, place, root.path_of(target));
}

Result<> bind_system(const sys::Dir& root, const wire::Node& node) {
  const int dir = root.fd().get();
  const char* target = node.target.c_str();
  const int made = node.kind == Node::SystemDir ? mkdirat(dir, target, 0755)
                                                : mknodat(dir, target, S_IFREG | 0444, 0);
  // Under /proc it is there already.
  if (made < 0 && errno != EEXIST) return sys::fail_errno("create", root.path_of(node.target));
  // The new root is on top of the host's, so ".." leads up to it.
  TRY(sys::check(mount(node.source.c_str(), ("/../" + node.target).c_str(), nullptr,
                       MS_BIND | MS_REC, nullptr),
                 "bind", root.path_of(node.target)));
  return sys::restrict_mount(root.fd(), node.attributes | MOUNT_ATTR_NOSUID, node.target, target);
}

/// Both paths may be in the workspace, so no symlink in them is followed. One that ends in a
/// symlink names the link itself.
Result<> mount_again(const sys::Dir& root, const wire::Node& node) {
  constexpr int kItself = O_PATH | O_NOFOLLOW;
  const sys::Fd mount =
      TRY(sys::clone_mount(TRY(root.open_file(node.source, kItself)), root.path_of(node.source)));
  TRY(sys::restrict_mount(mount, node.attributes | MOUNT_ATTR_NOSUID, root.path_of(node.target)));
  Result<sys::Fd> place = root.open_file(node.target, kItself);
  if (!place && place.error().system_error == ENOENT && S_ISDIR(TRY(mount.status()).st_mode)) {
    sys::Dir dir = TRY(root.open_dir("."));
    for (const std::string_view part : sys::split(node.target, "/")) {
      TRY(dir.make_dir_if_missing(std::string(part), 0755));
      dir = TRY(dir.open_dir(std::string(part)));
    }
    place = dir.fd().duplicate();
  }
  return sys::attach_mount(mount, TRY(std::move(place)), root.path_of(node.target));
}

Result<> add(const sys::Dir& root, const wire::Node& node, const sys::Fd& source) {
  const auto mount_new = [&](const char* type) -> Result<> {
    return mount_at(root, node.target,
                    TRY(sys::new_mount(type, node.source, node.attributes | MOUNT_ATTR_NOSUID)));
  };
  switch (node.kind) {
    case Node::Directory: return make_dir_if_missing(root, node.target);
    case Node::File: return root.create_file(node.target, node.source, 0644);
    case Node::ClosedFile: return root.create_file(node.target, {}, 0);
    case Node::ClosedDirectory: return root.make_dir(node.target, 0);
    case Node::Symlink:
      return sys::check(symlinkat(node.source.c_str(), root.fd().get(), node.target.c_str()),
                        "create", root.path_of(node.target));
    case Node::SystemFile:
    case Node::SystemDir: return bind_system(root, node);
    case Node::Bind:
    case Node::Layers:
    case Node::Attach: return mount_at(root, node.target, source);
    case Node::Tmpfs: return mount_new("tmpfs");
    case Node::Proc: return mount_new("proc");
    case Node::Terminals: return mount_new("devpts");
    case Node::Again: return mount_again(root, node);
  }
  return sys::fail_errno("create", node.target, EINVAL);
}

Error explain(Error error, const wire::Plan& plan, const wire::Node& node) {
  if (!plan.overlay || (error.system_error != ELOOP && error.system_error != ENOTDIR)) return error;
  return {ErrorCode::SandboxFailed,
          "cannot mount at or beneath /" + node.target + ": a symlink or a file is in the way",
          "Give the policy's mount a target with no symlink in it. If a command made the symlink, "
          "restore a snapshot, or remove that mount with `hutch session tighten`.",
          error.system_error};
}

}  // namespace

Result<Sources> open_sources(const wire::Plan& plan, std::vector<sys::Fd> fds) {
  if (plan.volume) {
    const std::string& path = plan.volume->source;
    TRY(sys::attach_mount(fds.at(plan.volume->fd), TRY(sys::open_host_path(path)), path));
  }
  TRY(sys::check(fchdir(TRY(sys::open_host_path(plan.system_root)).get()), "enter",
                 plan.system_root));
  Sources sources;
  sources.of_nodes.reserve(plan.nodes.size());
  for (const wire::Node& node : plan.nodes) {
    const bool from_host = node.kind == Node::Bind || node.kind == Node::Attach;
    sources.of_nodes.push_back(from_host ? TRY(open_source(node, fds)) : sys::Fd());
  }
  if (!plan.overlay) return sources;
  if (plan.overlay->directories.empty()) sources.overlay = std::move(fds.at(plan.overlay->fd));
  for (const std::string& path : plan.overlay->directories)
    sources.layers.push_back(TRY(sys::open_host_path(path)));
  return sources;
}

Result<Roots> build_roots(const wire::Plan& plan, Sources sources) {
  umask(022);
  if (plan.overlay && !sources.overlay)
    sources.overlay = TRY(sys::new_overlay(sources.layers, plan.overlay->options));
  const auto build = [&](bool is_overlay, std::size_t first, std::size_t end) -> Result<sys::Fd> {
    const sys::Dir root(is_overlay ? std::move(sources.overlay)
                                   : TRY(sys::new_mount("tmpfs", "mode=0755,size=4m,nr_inodes=4096",
                                                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)),
                        "/");
    // On top of the host's root, which stays in reach: the kernel mounts a new /proc only where a
    // whole one is already visible.
    TRY(sys::attach_mount(root.fd(), TRY(sys::open_host_path("/")), "the new root"));
    for (std::size_t index = first; index < end; ++index) {
      const wire::Node& node = plan.nodes[index];
      TRY(add(root, node, node.kind == Node::Layers ? sources.overlay : sources.of_nodes[index])
              .map_error([&](Error error) { return explain(std::move(error), plan, node); }));
    }
    return root.fd().duplicate();
  };
  Roots roots;
  if (plan.monitor_nodes > 0) roots.monitor = TRY(build(false, 0, plan.monitor_nodes));
  roots.session = TRY(build(plan.root_inside, plan.monitor_nodes, plan.nodes.size()));
  if (!roots.monitor) return roots;
  TRY(mount_at(sys::Dir(TRY(roots.monitor.duplicate()), "/"), wire::kSessionRoot + 1,
               roots.session));
  TRY(sys::make_read_only(roots.monitor, "the monitor's root"));
  return roots;
}

Result<> enter_root(const sys::Fd& root) {
  TRY(sys::check(fchdir(root.get()), "enter the new root"));
  // With both the same, the old root ends up on top of the new one, and needs no directory.
  TRY(sys::check(syscall(SYS_pivot_root, ".", "."), "pivot to the new root"));
  return sys::check(umount2(".", MNT_DETACH), "detach the host's root");
}

Result<> seal_root(const wire::Plan& plan, const sys::Fd& root) {
  for (const std::string& path : plan.sealed) {
    const long mount = sys::open_resolved(root.get(), path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    TRY(sys::make_read_only(TRY(sys::Fd::adopt(mount, "open", path)), "the new root"));
  }
  return {};
}

}  // namespace hutch::init
