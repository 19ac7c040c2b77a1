#include "init/path_watch.hpp"

#include <cstdio>

#include "base/sys/text.hpp"

namespace hutch::init {
namespace {

using Sighted = wire::Observation::Kind;

/// Init can open its own entries in /proc, and no command can.
int error_for_command(const NamedPath& path, std::string_view text, int mode) {
  const bool closed = text.starts_with(mode == F_OK ? "/proc/1/root/" : "/proc/1/");
  return closed ? EACCES : path.access_error(mode);
}

}  // namespace

std::optional<Sighting> PathWatch::judge(const Thread& thread, const wire::PathCall& call,
                                         Arguments arguments) const {
  using enum wire::PathCall::Use;
  const std::optional<NamedPath> path = read(thread, arguments, call.dir, call.path);
  if (!path) return std::nullopt;
  switch (call.use) {
    case Look: return judge_read(*path, F_OK);
    case Open: return judge_open(*path, arguments[call.path + 1]);
    case Rewrite: return judge_write(*path, path->refuses_write(true), true);
    case Change:
    case SetMode: {
      const bool follows = call.number != SYS_fchownat || (arguments[4] & AT_SYMLINK_NOFOLLOW) == 0;
      return judge_write(*path, path->refuses_change(follows), false);
    }
    case ChangeLink: return judge_write(*path, path->refuses_change(false), false);
    case Create: return judge_write(*path, path->refuses_creation(), true);
    case Run:
      if (!path->refuses_execution()) return std::nullopt;
      return Sighting{Sighted::Run, path->text(), EACCES};
    case Remove: break;
  }
  std::optional<Sighting> seen = judge_write(*path, path->refuses_change(false), false);
  if (seen || call.second_path < 0) return seen;
  const std::optional<NamedPath> to = read(thread, arguments, call.second_dir, call.second_path);
  if (!to) return std::nullopt;
  const bool replaces = call.number != SYS_renameat2 || (arguments[4] & RENAME_NOREPLACE) == 0;
  return judge_write(*to, replaces ? to->refuses_replacement() : to->refuses_creation(), true);
}

std::optional<NamedPath> PathWatch::read(const Thread& thread, Arguments arguments, int dir,
                                         int path) const {
  Result<std::string> name = thread.read_path(arguments[path]);
  if (!name || name->empty()) return std::nullopt;
  return NamedPath(thread, dir < 0 ? AT_FDCWD : static_cast<int>(arguments[dir]), *std::move(name),
                   trusted_);
}

std::optional<Sighting> PathWatch::judge_read(const NamedPath& path, int mode) const {
  std::string text = path.text();
  if (!is_watched(text) || (mode == F_OK && sys::is_within(text, "/workspace")))
    return std::nullopt;
  const int error = error_for_command(path, text, mode);
  return Sighting{Sighted::Read, std::move(text), error};
}

std::optional<Sighting> PathWatch::judge_open(const NamedPath& path, std::uint64_t flags) const {
  if ((flags & wire::kWritingFlags) == 0) return judge_read(path, R_OK);
  const bool creates = (flags & O_CREAT) != 0;
  if (creates && (flags & O_EXCL) != 0) return judge_write(path, path.refuses_creation(), true);
  if ((flags & wire::kWritingFlags) == O_CREAT && path.access_error(F_OK) == 0)
    return judge_read(path, R_OK);
  // SQLite asks for every database in this way, and if it is refused, it settles for reading.
  constexpr std::uint64_t kTelling = O_ACCMODE | O_NOFOLLOW | O_TRUNC | O_APPEND;
  const bool only_asks = (flags & kTelling) == (O_RDWR | O_NOFOLLOW);
  const bool refused = only_asks ? creates && path.refuses_creation() : path.refuses_write(creates);
  return judge_write(path, refused, creates);
}

std::optional<Sighting> PathWatch::judge_write(const NamedPath& path, bool refused,
                                               bool creates) const {
  if (!refused && plan_.watched_paths.empty()) return std::nullopt;
  std::string text = path.text();
  const auto is_part = [&](const std::string& part) {
    return text.find(part) != std::string::npos;
  };
  if ((!refused && !is_watched(text)) || std::ranges::any_of(plan_.noise, is_part))
    return std::nullopt;
  const int error = refused ? EROFS : error_for_command(creates ? path.parent() : path, text, R_OK);
  if (error == 0) return std::nullopt;
  return Sighting{Sighted::Write, std::move(text), error};
}

bool PathWatch::is_watched(std::string_view path) const {
  const auto holds = [&](const std::string& top) { return sys::is_within(path, top); };
  return std::ranges::any_of(plan_.watched_paths, holds) &&
         std::ranges::none_of(plan_.own_paths, holds);
}

}  // namespace hutch::init
