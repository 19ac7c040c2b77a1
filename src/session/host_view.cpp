#include "session/host_view.hpp"

#include "base/sys/child.hpp"
#include "isolation/rootfs/prepared.hpp"
#include "policy/validate.hpp"

namespace hutch::session {

Result<HostView> HostView::take(Store& store) {
  HostView view;
  view.rules_ = TRY(store.rules());
  view.home_ = store.home().path();
  view.grants_ = TRY(view.describe_grants());
  if (store.image() && store.image()->record.has_system) return view;
  const Filesystem& filesystem = view.rules_->policy().filesystem;
  const rootfs::Prepared root = TRY(rootfs::Prepared::open(TRY(store.home().roots()), filesystem));
  view.system_ = filesystem.root;
  view.sources_ = root.manifest().sources;
  return view;
}

Result<std::vector<std::string>> HostView::describe_grants() const {
  std::vector<std::string> grants;
  for (const Mount& mount : TRY(policy::resolve_mounts(rules_->policy(), home_))) {
    struct stat status {};
    TRY(sys::check(stat(mount.source.c_str(), &status), "examine", mount.source));
    // The sandbox's mount keeps the inode in use, so no new file can have its number.
    for (const std::uint64_t number : std::initializer_list<std::uint64_t>{
             status.st_dev, status.st_ino, status.st_mode, status.st_uid, status.st_gid})
      grants.push_back(std::to_string(number));
  }
  for (const NetworkRule& rule : rules_->policy().network) {
    if (rule.credential && !rule.credential->from_env.empty())
      grants.push_back(sys::own_variable(rule.credential->from_env.c_str()));
  }
  return grants;
}

bool HostView::has_current_system() const {
  return system_.empty() || rootfs::are_current(system_, sources_);
}

}  // namespace hutch::session
