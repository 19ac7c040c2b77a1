#pragma once

#include "session/host_view.hpp"
#include "session/link.hpp"

namespace hutch::session {

/// A running sandbox in which no command has run, with the files of a session that nobody has yet.
/// Unless it becomes a session, both go with this object.
class ReadySandbox {
 public:
  static Result<ReadySandbox> for_temporary(const Host& host, const Policy& policy);
  static Result<ReadySandbox> for_kept(const Host& host, const Policy& policy);

  [[nodiscard]] bool is_alive() const { return link_->guest()->is_alive(); }
  [[nodiscard]] const HostView& view() const { return view_; }

  Session into_temporary() &&;

  /// `SessionExists` if the ID is taken.
  Result<Session> into_kept(const std::string& id) &&;

 private:
  ReadySandbox() = default;

  /// Does all that comes before the start.
  static Result<ReadySandbox> prepare(std::shared_ptr<Store> store);

  HostView view_;
  std::shared_ptr<Store> store_;
  std::shared_ptr<Link> link_;  ///< It goes first, which stops the sandbox before its files go.
};

}  // namespace hutch::session
