#include "session/guards.hpp"

#include <fcntl.h>

#include <deque>

#include "base/sys/text.hpp"
#include "isolation/paths.hpp"
#include "session/placeholders.hpp"

namespace hutch::session {
namespace {

using GuardKind = isolation::Guard::Kind;

class GuardPlanner {
 public:
  GuardPlanner(const sys::Dir& workspace, const Lender& lend)
      : workspace_(workspace), lend_(lend) {}

  /// Pins each directory and symlink on the way to `path`, and guards what it leads to.
  Result<> follow(const std::string& path, bool hides, std::string_view placeholder = {}) {
    constexpr int kMaxLinks = 40;
    std::deque<std::string> left;
    push_parts(left, path);
    std::string reached = "/";
    for (int links = 0; !left.empty() && links <= kMaxLinks;) {
      const std::string name = std::move(left.front());
      left.pop_front();
      if (name == ".." && reached == "/") return {};
      const std::string next = sys::normalise(name, reached);
      const std::optional<struct stat> status = TRY(find(next));
      if (!status) return hides ? Result<>() : guard_missing(next, placeholder);
      if (S_ISLNK(status->st_mode)) {
        add(next, GuardKind::Pinned);
        ++links;
        const std::string target = TRY(TRY(open_parent_of(next)).read_link(name));
        const std::optional<std::string> inside = within_workspace(target);
        if (!inside) return {};
        if (target.starts_with('/')) reached = "/";
        push_parts(left, *inside);
        continue;
      }
      reached = next;
      if (S_ISDIR(status->st_mode)) {
        add(next, GuardKind::Pinned);
        continue;
      }
      // A file that stands in the way of a protected path must not be swapped for a directory.
      if (!hides || left.empty()) add(next, hides ? GuardKind::HiddenFile : GuardKind::ReadOnly);
      return {};
    }
    if (left.empty()) add(reached, hides ? GuardKind::HiddenDirectory : GuardKind::ReadOnly);
    return {};
  }

  /// Git runs the hooks, and programs that the configuration names.
  Result<> protect_git() {
    if (!TRY(find("/.git"))) return {};
    TRY(follow(".git/hooks", false));
    // A missing file must have a placeholder that git can read. `commondir` would send git to
    // another directory for the other two, and "." means this one.
    TRY(follow(".git/config", false, "\n"));
    TRY(follow(".git/commondir", false, ".\n"));
    const bool has_more = workspace_.open_file(".git/config.worktree", O_PATH).has_value();
    return has_more ? follow(".git/config.worktree", false) : Result<>();
  }

  [[nodiscard]] std::vector<isolation::Guard> guards() const {
    std::vector<isolation::Guard> all;
    std::vector<std::string_view> hidden;
    for (const auto& [path, kind] : kinds_) {
      const auto covers = [&inner = path](std::string_view top) {
        return sys::is_within(inner, top);
      };
      if (std::ranges::any_of(hidden, covers)) continue;
      if (kind == GuardKind::HiddenDirectory) hidden.push_back(path);
      all.push_back({kind, isolation::kWorkspace + path});
    }
    return all;
  }

 private:
  static void push_parts(std::deque<std::string>& left, const std::string& path) {
    std::vector<std::string_view> parts = sys::split(path, "/");
    std::erase(parts, ".");
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) left.emplace_front(*part);
  }

  /// A symlink's target, less the workspace's path if it is absolute.
  [[nodiscard]] std::optional<std::string> within_workspace(const std::string& target) const {
    if (!target.starts_with('/')) return target;
    for (const std::string& top : {workspace_.path(), std::string(isolation::kWorkspace)}) {
      if (sys::is_within(target, top)) return target.substr(top.size());
    }
    return std::nullopt;
  }

  [[nodiscard]] Result<sys::Dir> open_parent_of(const std::string& path) const {
    const std::string parent = "." + sys::parent_of(path);
    return sys::Dir(TRY(workspace_.open_file(parent, O_PATH | O_DIRECTORY)),
                    sys::normalise(parent, workspace_.path()));
  }

  /// Another sandbox's placeholder counts as missing.
  [[nodiscard]] Result<std::optional<struct stat>> find(const std::string& path) const {
    const Result<struct stat> status =
        TRY(open_parent_of(path)).status(path == "/" ? "." : sys::name_of(path));
    if (!status && status.error().system_error == ENOENT) return std::nullopt;
    if (lend_ && is_placeholder(TRY(status))) return std::nullopt;
    return TRY(status);
  }

  Result<> guard_missing(const std::string& path, std::string_view placeholder) {
    if (!lend_) return {};
    TRY(lend_(workspace_.path() + path, placeholder));
    add(path, GuardKind::ReadOnly);
    return {};
  }

  void add(const std::string& path, GuardKind kind) {
    if (path != "/") kinds_[path] = std::max(kinds_[path], kind);
  }

  const sys::Dir& workspace_;
  const Lender& lend_;
  std::map<std::string, GuardKind> kinds_;  ///< By path, where "/" is the workspace.
};

}  // namespace

Result<std::vector<isolation::Guard>> plan_guards(const Policy& policy, const sys::Dir& workspace,
                                                  const Lender& lend) {
  GuardPlanner planner(workspace, lend);
  if (lend && policy.profile == Profile::Coding) TRY(planner.protect_git());
  for (const std::string& path : policy.filesystem.protect) TRY(planner.follow(path, false));
  for (const std::string& path : policy.filesystem.hide) TRY(planner.follow(path, true));
  return planner.guards();
}

bool has_unguarded_path(const Policy& policy, bool is_own_workspace,
                        const isolation::Files& files) {
  if (is_own_workspace && policy.profile == Profile::Coding &&
      files.lacks_guard(".git/config", false))
    return true;
  const auto any_lacks = [&](const std::set<std::string>& paths, bool hidden) {
    return std::ranges::any_of(
        paths, [&](const std::string& path) { return files.lacks_guard(path, hidden); });
  };
  return any_lacks(policy.filesystem.protect, false) || any_lacks(policy.filesystem.hide, true);
}

}  // namespace hutch::session
