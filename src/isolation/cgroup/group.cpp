#include "isolation/cgroup/group.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "base/sys/claim.hpp"
#include "base/sys/clock.hpp"

namespace hutch::cgroup {
namespace {

using namespace std::chrono_literals;

constexpr const char* kGroupPrefix = "hutch";
constexpr const char* kPoolPrefix = "hutch.all.";

/// Processes that have been killed take a moment to leave, so it tries until `deadline`.
// NOLINTNEXTLINE(misc-no-recursion): hutch's cgroups are only a few deep
void remove_cgroup(const std::string& path, sys::Instant deadline) {
  for (auto pause = 50us; rmdir(path.c_str()) < 0; pause *= 2) {
    if (errno != EBUSY || sys::Clock::now() > deadline) return;
    const auto entries = sys::Dir::open(path).and_then(&sys::Dir::entries);
    if (!entries) return;
    bool had_children = false;
    for (const sys::Dir::Entry& entry : *entries) {
      if (entry.type == DT_DIR) remove_cgroup(path + "/" + entry.name, deadline);
      had_children |= entry.type == DT_DIR;
    }
    pause = std::min<std::chrono::microseconds>(pause, 10ms);
    if (!had_children) std::this_thread::sleep_for(pause);
  }
}

/// Under v1 a frozen process does not die, even of SIGKILL, until it is thawed.
void remove_freezer(const std::string& path, std::chrono::seconds patience) {
  Freezer{path}.thaw();
  remove_cgroup(path, sys::Clock::now() + patience);
}

/// The first hierarchy is made first and removed last, so it alone shows what was left behind.
void remove_everywhere(std::span<const Address> parents, const std::string& name,
                       std::chrono::seconds patience) {
  const sys::Instant deadline = sys::Clock::now() + patience;
  for (std::size_t index = parents.size(); index-- > 0;)
    remove_cgroup(parents[index].path + "/" + name, deadline);
}

Result<std::vector<Node>> make_everywhere(std::span<const Node> parents, const std::string& name) {
  std::vector<Node> made;
  for (const Node& parent : parents) {
    TRY(parent.dir.make_dir_if_missing(name, 0755));
    made.push_back({TRY(parent.dir.open_dir(name)), parent.controllers});
  }
  return made;
}

/// `first` is the directory of the first of `parents`.
void sweep_groups(const sys::Dir& first, std::span<const Address> parents) {
  for (const std::string& name : sys::abandoned(first, kGroupPrefix)) {
    if (const Result<std::string> place = locate_freezer()) remove_freezer(*place + "/" + name, 1s);
    remove_everywhere(parents, name, 1s);
  }
}

}  // namespace

void Group::remove() {
  work_.clear();
  if (!freezer_.empty()) remove_freezer(std::exchange(freezer_, {}), 10s);
  if (!name_.empty()) remove_everywhere(parents_, std::exchange(name_, {}), 10s);
  for (const Address& outside : std::exchange(outside_pool_, {}))
    rmdir((outside.path + "/" + pool_name_).c_str());
}

void Group::sweep_siblings() const {
  const Result<sys::Dir> first = sys::Dir::open(parents_[0].path);
  if (first && sys::is_sweep_due(*first)) sweep_groups(*first, parents_);
}

Result<Freezer> Group::v1_freezer() {
  if (freezer_.empty()) {
    const sys::Dir place = TRY(sys::Dir::open(TRY(locate_freezer())));
    TRY(place.make_dir(name_, 0755));
    freezer_ = place.path_of(name_);
  }
  return Freezer{freezer_};
}

void Group::settle() {
  work_.clear();
  init_ = {};
}

Result<> Group::create(Place place, const std::optional<Pool>& pool, uid_t uid) {
  if (pool) outside_pool_ = addresses_of(place.nodes);
  std::vector<Node> parents = pool ? std::vector<Node>() : std::move(place.nodes);
  name_ = TRY(sys::claimed_name(kGroupPrefix));
  // The last sandbox to leave a pool removes it, maybe just as this one enters.
  constexpr int kAttempts = 20;
  for (int attempt = 1; work_.empty(); ++attempt) {
    const Result<> made = [&]() -> Result<> {
      if (pool) parents = TRY(enter_pool(place.nodes, *pool, place.unified));
      parents_ = addresses_of(parents);
      work_ = TRY(make_everywhere(parents, name_));
      return {};
    }();
    if (!pool || attempt == kAttempts) TRY(made);
  }
  claim_ = TRY(sys::hold_claim(parents[0].dir, name_));
  if (!place.unified) return {};

  const sys::Dir top = std::move(work_[0].dir);
  init_ = TRY(top.make_and_open_dir("init", 0755));
  if (uid != geteuid()) {
    TRY(sys::check(fchownat(top.fd().get(), "cgroup.procs", uid, -1, 0), "delegate", top.path()));
  }
  TRY(enable_controllers(top));
  work_[0].dir = TRY(top.make_and_open_dir("work", 0755));
  // A command's CPU time is counted without the controller, which is costly to add.
  return work_[0].dir.write_control("cgroup.subtree_control", "+memory +pids");
}

Result<std::vector<Node>> Group::enter_pool(std::span<const Node> outside, const Pool& pool,
                                            bool unified) {
  pool_name_ = kPoolPrefix + pool.name;
  std::vector<Node> inside = TRY(make_everywhere(outside, pool_name_));
  if (unified) TRY(enable_controllers(inside[0].dir));
  TRY(apply(pool.bounds, inside, unified));
  return inside;
}

void sweep_with_pools(std::span<const Node> parents) {
  if (parents.empty()) return;
  sweep_groups(parents[0].dir, addresses_of(parents));
  std::set<std::string> pools;
  for (const Node& node : parents) {
    for (sys::Dir::Entry& entry : node.dir.entries().value_or(std::vector<sys::Dir::Entry>())) {
      if (entry.name.starts_with(kPoolPrefix)) pools.insert(std::move(entry.name));
    }
  }
  for (const std::string& pool : pools) {
    if (const auto inside = make_everywhere(parents, pool))
      sweep_groups(inside->front().dir, addresses_of(*inside));
    for (const Node& node : parents) (void)node.dir.remove_empty_dir(pool);
  }
}

}  // namespace hutch::cgroup
