#pragma once

#include "isolation/paths.hpp"
#include "session/notebook.hpp"

namespace hutch {

/// What the copies of a `Session` share.
class Session::State {
 public:
  explicit State(std::shared_ptr<session::Store> store, sys::Local<isolation::Machine> begun = {})
      : store_(std::move(store)), begun_(std::move(begun)) {}

  /// A session whose sandbox is up already.
  static Session running(std::shared_ptr<session::Store> store,
                         std::shared_ptr<session::Link> link) {
    auto state = std::make_shared<State>(std::move(store));
    state->link_ = std::move(link);
    return Session(std::move(state));
  }

  static State& of(const Session& session) { return *session.state_; }

  [[nodiscard]] session::Store& store() const { return *store_; }
  [[nodiscard]] const std::shared_ptr<session::Store>& shared_store() const { return store_; }
  session::Notebook& notebook() { return notebook_; }

  /// A path of the file API, made absolute.
  [[nodiscard]] Result<std::string> locate(const std::string& path) const {
    if (!store_->image() && !path.starts_with('~')) return isolation::inside_path(path);
    return TRY(store_->rules())->locate(path);
  }

  /// Starts the sandbox if it is not running, and wakes it if it is paused. `stopped` is a link
  /// that turned out to be dead.
  Result<std::shared_ptr<session::Link>> link(const std::shared_ptr<session::Link>& stopped = {});

  session::Connector connector() {
    return [this](const std::shared_ptr<session::Link>& stopped) { return link(stopped); };
  }

  /// Null if the sandbox is not running. It does not wake it.
  Result<std::shared_ptr<session::Link>> link_if_running();

  /// Does `work` with the sandbox stopped, and none able to start.
  Result<> while_stopped(const std::function<Result<>()>& work);

 private:
  Result<std::shared_ptr<session::Link>> join(
      const std::shared_ptr<session::Link>& stopped,
      session::Link::IfStopped if_stopped = session::Link::IfStopped::Start);

  /// The present link, if it is alive and this process may use it. The caller holds `mutex_`.
  std::shared_ptr<session::Link> usable_link(const std::shared_ptr<session::Link>& stopped) const;

  // The link goes last. A temporary session's keeper then has the last hold on the store.
  std::shared_ptr<session::Link> link_;
  std::shared_ptr<session::Store> store_;
  std::mutex mutex_;
  sys::Local<isolation::Machine> begun_;
  session::Notebook notebook_;
};

}  // namespace hutch
