#pragma once

#include "isolation/channel/messages.hpp"
#include "isolation/namespaces/guest.hpp"

namespace hutch::isolation::vm {

/// One command in the guest. It passes the host's orders to init, and init's reports to the host.
class Task {
 public:
  static constexpr std::size_t kWaits = 2;

  /// `client` is the first of the request's lanes, whose ID is `first`.
  Task(namespaces::Guest& sandbox, sys::Socket client, Tunnel::Id first)
      : sandbox_(sandbox), client_(std::move(client)), first_(first) {}

  /// Gives the ends of the other `ways`. If it fails, it tells the client, and is over.
  std::vector<Tunnel::End> start(Run run, std::span<const Tunnel::Way> ways);

  void add_waits(std::vector<pollfd>& waits) const;
  void advance(std::span<const pollfd> waits, Tunnel& tunnel);

  [[nodiscard]] bool is_over() const { return !init_; }
  [[nodiscard]] const std::string& hosts_name() const { return hosts_name_; }
  [[nodiscard]] std::string cgroup() const { return leaf_ ? leaf_->name() : ""; }

 private:
  Result<std::vector<Tunnel::End>> try_to_start(Run run, std::span<const Tunnel::Way> ways);
  void take_order();
  void take_report(Tunnel& tunnel);

  namespaces::Guest& sandbox_;
  sys::Socket client_;
  sys::Socket init_;
  Tunnel::Id first_;
  std::size_t streams_ = 0;
  std::string hosts_name_;
  std::optional<cgroup::Leaf> leaf_;
  sys::Fd terminal_;
  std::vector<sys::Fd> executables_;
  std::vector<std::shared_ptr<std::uint64_t>> sent_;  ///< Of the output, and then of the errors.
};

}  // namespace hutch::isolation::vm
