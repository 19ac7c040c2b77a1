#include "enter/watch.hpp"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <map>
#include <unordered_set>

#include "base/sys/dir.hpp"
#include "base/sys/text.hpp"
#include "enter/become.hpp"

namespace hutch::enter {
namespace {

constexpr std::size_t kMaxDirectories = 8192;
constexpr std::size_t kMaxUnreported = 2 << 20;

/// hutch writes a file under such a name, and then renames it.
bool is_draft(std::string_view name) { return name.starts_with(".hutch-draft-"); }

class Watcher {
 public:
  Watcher(sys::Fd inotify, std::string top, bool is_recursive)
      : inotify_(std::move(inotify)), top_(std::move(top)), is_recursive_(is_recursive) {}

  [[nodiscard]] int descriptor() const { return inotify_.get(); }
  std::string take_records() { return std::exchange(records_, {}); }

  /// Watches the directory whose entries' paths start with `prefix`, and those beneath it. In one
  /// that `is_new`, what is already there was made before it could be watched, so it is reported.
  Result<> add_tree(const std::string& prefix, bool is_new) {
    for (std::vector<std::string> waiting{prefix}; !waiting.empty();) {
      const std::string next = std::move(waiting.back());
      waiting.pop_back();
      const Result<> added = add_directory(next, is_new, waiting);
      const bool is_out_of_reach =
          !added && sys::contains(std::array{ENOENT, ENOTDIR, EACCES}, added.error().system_error);
      if (!is_out_of_reach || next.empty()) TRY(added);
    }
    return {};
  }

  /// Takes the events that the kernel has now.
  Result<> read_events() {
    int waiting = 0;
    TRY(sys::check(ioctl(descriptor(), FIONREAD, &waiting), "watch", top_));
    if (waiting == 0) return {};
    std::string events(waiting, '\0');
    const ssize_t size = read(descriptor(), events.data(), events.size());
    TRY(sys::check(size, "watch", top_));
    for (ssize_t at = 0; at < size;) {
      inotify_event event{};
      std::memcpy(&event, events.data() + at, sizeof event);
      TRY(take(event, event.len == 0 ? "" : events.data() + at + sizeof event));
      at += static_cast<ssize_t>(sizeof event + event.len);
    }
    return records_.size() <= kMaxUnreported ? Result<>() : too_many_changes();
  }

 private:
  struct Directory {
    std::string prefix;
    std::unordered_set<std::string> names;
  };

  static sys::Failure too_many_changes() {
    return sys::fail(ErrorCode::TooLarge,
                     "there were too many changes to keep until they were read");
  }

  void report(char letter, const std::string& path) { (records_ += letter).append(path) += '\0'; }

  Result<> add_directory(const std::string& prefix, bool is_new,
                         std::vector<std::string>& waiting) {
    constexpr std::uint32_t kEvents =
        IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_ONLYDIR;
    if (directories_.size() >= kMaxDirectories)
      return sys::fail(ErrorCode::TooLarge, top_ + " has more than 8,192 directories to watch");
    const std::string path = top_ + "/" + prefix;
    const int number = inotify_add_watch(descriptor(), path.c_str(), kEvents);
    if (number < 0 && errno == ENOSPC)
      return sys::fail(ErrorCode::TooLarge, "the host's fs.inotify.max_user_watches is used up");
    TRY(sys::check(number, "watch", path));
    const auto [place, is_first] = directories_.emplace(number, Directory{prefix});
    if (!is_first) return {};
    const sys::Dir dir = TRY(sys::Dir::open(path));
    for (const sys::Dir::Entry& entry : TRY(dir.entries())) {
      const Result<struct stat> status = dir.status(entry.name);
      if (!status || is_draft(entry.name)) continue;
      place->second.names.insert(entry.name);
      if (is_new) report('c', prefix + entry.name);
      if (is_new && S_ISREG(status->st_mode) && status->st_size > 0)
        report('w', prefix + entry.name);
      if (is_recursive_ && S_ISDIR(status->st_mode)) waiting.push_back(prefix + entry.name + "/");
    }
    return {};
  }

  void remove_tree(const std::string& prefix) {
    std::erase_if(directories_, [&](const auto& entry) {
      if (!entry.second.prefix.starts_with(prefix)) return false;
      inotify_rm_watch(descriptor(), entry.first);
      return true;
    });
  }

  Result<> take(const inotify_event& event, const std::string& name) {
    const auto has = [&](std::uint32_t kinds) { return (event.mask & kinds) != 0; };
    if (has(IN_Q_OVERFLOW)) return too_many_changes();
    const auto found = directories_.find(event.wd);
    if (found == directories_.end()) return {};
    auto& [prefix, names] = found->second;
    if (has(IN_DELETE_SELF) && prefix.empty()) report('d', ".");
    if (has(IN_IGNORED)) directories_.erase(found);
    if (is_draft(name) && has(IN_MOVED_FROM)) draft_cookie_ = event.cookie;
    if (name.empty() || is_draft(name)) return {};

    const std::string path = prefix + name;
    const bool is_subtree = is_recursive_ && has(IN_ISDIR);
    if (has(IN_MOVED_TO) && event.cookie == draft_cookie_) {
      // The draft was given its mode and its content before it had this name.
      const bool is_new = names.insert(name).second;
      for (const char letter : std::string_view(is_new ? "cmw" : "w")) report(letter, path);
    } else if (has(IN_CREATE | IN_MOVED_TO)) {
      if (names.insert(name).second || has(IN_MOVED_TO)) report('c', path);
      if (is_subtree) return add_tree(path + "/", has(IN_CREATE));
    } else if (has(IN_DELETE | IN_MOVED_FROM)) {
      names.erase(name);
      report(has(IN_DELETE) ? 'd' : 'r', path);
      if (is_subtree && has(IN_MOVED_FROM)) remove_tree(path + "/");
    } else if (names.contains(name)) {
      report(has(IN_MODIFY) ? 'w' : 'm', path);
    }
    return {};
  }

  sys::Fd inotify_;
  std::string top_;
  bool is_recursive_;
  std::map<int, Directory> directories_;
  std::optional<std::uint32_t> draft_cookie_;
  std::string records_;
};

Result<> keep_watching(const std::string& directory, bool is_recursive, bool is_polled) {
  Watcher watcher(TRY(sys::Fd::adopt(inotify_init1(IN_CLOEXEC), "watch", directory)), directory,
                  is_recursive);
  TRY(watcher.add_tree("", false));
  const auto say = [](std::string_view records) {
    return sys::write_all(STDOUT_FILENO, records, "the changes");
  };
  TRY(say({"+\0", 2}));
  std::string line;
  while (true) {
    std::array waits{pollfd{watcher.descriptor(), POLLIN, 0},
                     pollfd{is_polled ? STDIN_FILENO : -1, POLLIN, 0}};
    TRY(sys::check(sys::retry([&] { return poll(waits.data(), waits.size(), -1); }), "wait"));
    TRY(watcher.read_events());
    if (!is_polled) TRY(say(watcher.take_records()));
    if (waits[1].revents == 0) continue;
    std::array<char, 256> block{};
    const ssize_t size = read(STDIN_FILENO, block.data(), block.size());
    if (size <= 0) return {};
    for (const char letter : std::string_view(block.data(), size)) {
      if (letter == '\n') {
        TRY(say(watcher.take_records() + "." + std::exchange(line, {}) + '\0'));
      } else {
        line += letter;
      }
    }
  }
}

}  // namespace

int watch(const std::string& directory, bool is_recursive, bool is_polled) {
  const Result<> ended = keep_watching(directory, is_recursive, is_polled);
  return ended ? 0 : complain("hutch", ended.error().message, 1);
}

}  // namespace hutch::enter
