#pragma once

#include <sys/file.h>

#include <mutex>

#include "audit/event.hpp"
#include "base/sys/clock.hpp"
#include "isolation/rules.hpp"
#include "session/base_image.hpp"
#include "session/home.hpp"
#include "session/policy_file.hpp"
#include "session/users.hpp"
#include "session/volume_layout.hpp"

namespace hutch::session {

inline constexpr const char* kFilesLock = "files.lock";

/// The absolute path of a caller's directory, with no symlink in it.
Result<std::string> resolve_workspace(const std::string& workspace);

/// A hard `limits.disk` cannot be put on a caller's directory.
Result<> check_can_cap_own_workspace(const Limits& limits);

/// A session's directory, and the locks on it. It ties together the session's record, policy file,
/// audit log and volume, each of which has a file of its own here. It is thread-safe, and holds two
/// descriptors at most.
class Store {
 public:
  static Result<std::shared_ptr<Store>> temporary(const Host& host, const Policy& policy,
                                                  const std::string& workspace,
                                                  const Filler& fill = {});

  /// Adds files to a new session's directory, before any other process can find it.
  using Furnisher = std::function<Result<>(Store& draft)>;

  /// The session appears whole or not at all. `origin` is the first record of its audit log.
  static Result<std::shared_ptr<Store>> create(const Host& host, const std::string& id,
                                               const Policy& policy,
                                               const audit::SessionEvent& origin,
                                               const Filler& fill = {},
                                               const std::string& workspace = {},
                                               const Furnisher& furnish = {});
  static Result<std::shared_ptr<Store>> open(const Host& host, const std::string& id);

  /// A draft is a kept session with no ID yet. It is in `run`, where no client can find it, and
  /// goes with this object unless `keep_as` is called.
  static Result<std::shared_ptr<Store>> draft(const Host& host, const Policy& policy);
  Result<std::shared_ptr<Store>> keep_as(const std::string& id);

  /// `name` is an ID, or a draft's absolute path, which stands for its ID until `take_id`.
  static Result<std::shared_ptr<Store>> open_for_keeper(const Host& host, const std::string& name);
  Result<> take_id(const std::string& id);

  /// For a session that was made in advance: it counts as created and used now.
  void mark_created();

  ~Store() {
    if (is_kept()) disk::release_if_idle(dir_, kData);
  }

  [[nodiscard]] const Host& host() const { return host_; }
  [[nodiscard]] const Home& home() const { return home_; }
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] bool is_kept() const { return !id_.empty(); }
  [[nodiscard]] const sys::Dir& dir() const { return scratch_ ? scratch_->dir() : dir_; }
  [[nodiscard]] sys::Owner user() const { return user_; }
  [[nodiscard]] std::int64_t created() const { return created_; }

  /// The caller's own directory that stands for the volume's workspace, if there is one.
  [[nodiscard]] const std::string& workspace() const { return workspace_; }

  [[nodiscard]] const std::optional<BaseImage>& image() const { return image_; }

  /// Does `work` with the rights to all of the session's files, which on an image have many owners.
  Result<> with_rights(const std::function<Result<>()>& work) const {
    return image_ ? image_->store->with_rights(work) : work();
  }

  /// `tree::measure` and `Volume::used`, with those rights.
  [[nodiscard]] Result<tree::Space> measure(const sys::Dir& files) const;
  [[nodiscard]] Result<tree::Space> used_in(const disk::Volume& volume) const;

  /// The rules that `policy` would give this session.
  [[nodiscard]] Result<std::shared_ptr<const isolation::Rules>> rules_for(
      const Policy& policy) const;

  /// The rules in force now, which includes any change by another process.
  Result<std::shared_ptr<const isolation::Rules>> rules();

  /// The policy as it is stored. It can be read even if it no longer gives rules, as when one of
  /// its tools has gone.
  Result<Policy> stated_policy();
  Result<> set_policy(const Policy& policy, const audit::PolicySet& event);

  /// Gives the record's number. The values of `more`, a call's own variables, are hidden.
  Result<std::uint64_t> record(const audit::Event& event, const Environment& more = {});

  /// For a temporary session that goes with its first command, so that nobody could read its log.
  void use_once() { once_ = true; }
  [[nodiscard]] bool outlives_command() const { return !once_; }

  /// `SessionNotFound` once it has been deleted.
  [[nodiscard]] Result<> check_exists() const;

  /// Held until the descriptor is closed: shared to read its files, exclusive to replace them.
  /// Waiting for it ends with `SessionBusy` after two minutes, or with `SessionNotFound` as soon as
  /// the session is deleted.
  [[nodiscard]] Result<sys::Fd> lock(int operation) const {
    return lock_file(kFilesLock, operation);
  }

  /// Held to change the policy, and taken after `lock`. No slow transfer can hold it up.
  [[nodiscard]] Result<sys::Fd> lock_policy() const;

  /// Makes some short piece of work take turns, in every process. `name` ends in ".lock".
  [[nodiscard]] Result<sys::Fd> take_turn(const char* name) const {
    return lock_file(name, LOCK_EX);
  }

  /// The watchdogs of all of this process's commands share it.
  struct Measurement {
    std::mutex mutex;
    Result<tree::Space> space;
    sys::Instant next;  ///< When the next one is due.
  };
  Measurement& last_measurement() { return measurement_; }

  [[nodiscard]] Result<disk::Volume> volume() const;

  /// Makes a volume in `parent`, with all its parts.
  [[nodiscard]] Result<disk::Volume> make_volume(const sys::Dir& parent, const Limits& limits,
                                                 const Filler& fill) const;

  /// The volume's uploads. With the caller's workspace, they start as a copy of that one's.
  [[nodiscard]] Result<sys::Dir> uploads(const disk::Volume& volume) const;

  /// An error if the session's user does not exist in this user namespace.
  [[nodiscard]] Result<> check_user() const { return user_problem_; }

  /// Who the sandbox must run as to write to the caller's workspace and the policy's mounts.
  Result<sys::Owner> user_for_sharing();

  /// Gives a temporary session and its files to another user.
  Result<> become(sys::Owner user, const disk::Volume& volume);

 private:
  Store(Host host, Home home) : host_(std::move(host)), home_(std::move(home)) {}
  static Result<std::shared_ptr<Store>> begin(const Host& host, const Policy& policy, bool kept,
                                              const std::string& workspace);
  [[nodiscard]] bool is_draft_in_keeper() const { return id_.starts_with('/'); }
  Result<NewFiles> lay_out_kept(const Policy& policy, const Filler& fill);
  Result<> write_record(NewFiles& files) const;

  /// Moves a session that has been laid out from `run` to `sessions`, once `files` are on the disk.
  Result<std::shared_ptr<Store>> publish(const std::string& id, const audit::SessionEvent& origin,
                                         const NewFiles& files);
  Result<> read_record();
  [[nodiscard]] Result<sys::Fd> lock_file(const char* name, int operation) const;

  sys::Fd user_reservation_;
  Host host_;
  Home home_;
  std::string id_;
  sys::Dir dir_;
  std::optional<Scratch> scratch_;
  sys::Owner user_;
  Result<> user_problem_;
  std::int64_t created_ = 0;
  std::string workspace_;
  std::optional<BaseImage> image_;
  bool lasts_ = true;  ///< Whether it is, or is about to be, a kept session.
  bool once_ = false;

  std::mutex mutex_;
  std::shared_ptr<const isolation::Rules> rules_;
  Measurement measurement_;
  PolicyFile policy_file_;  ///< The one that `rules_` came from.
};

}  // namespace hutch::session
