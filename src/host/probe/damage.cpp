#include "host/probe/damage.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

#include <deque>

#include "base/sys/dir.hpp"

namespace hutch::probe {
namespace {

constexpr std::size_t kMostFiles = 64;
constexpr std::size_t kMostFilesInDirectory = 4;
constexpr std::size_t kMostDirectories = 256;
constexpr off_t kLargestFile = 2 << 20;

/// Gives nothing for a mount point.
sys::Fd open_in_mount(const sys::Dir& top, const std::string& path, int flags) {
  return sys::Fd(static_cast<int>(sys::open_resolved(
      top.fd().get(), path, flags, 0, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV)));
}

/// Goes breadth first, so that the files come from many directories, such as /bin and /etc.
std::vector<std::string> choose_files(const sys::Dir& top) {
  std::vector<std::string> files;
  std::deque<std::string> waiting{"."};
  for (std::size_t seen = 0; seen < kMostDirectories && !waiting.empty(); ++seen) {
    const std::string path = std::move(waiting.front());
    waiting.pop_front();
    const sys::Dir dir(open_in_mount(top, path, O_RDONLY | O_DIRECTORY), path);
    if (!dir) continue;
    auto entries = dir.entries().value_or(std::vector<sys::Dir::Entry>());
    std::ranges::sort(entries, {}, &sys::Dir::Entry::name);
    const std::size_t most = std::min(files.size() + kMostFilesInDirectory, kMostFiles);
    for (const sys::Dir::Entry& entry : entries) {
      const Result<struct stat> status = dir.status(entry.name);
      if (!status) continue;
      const std::string child = path + "/" + entry.name;
      if (S_ISDIR(status->st_mode)) waiting.push_back(child);
      if (S_ISREG(status->st_mode) && status->st_size <= kLargestFile && files.size() < most &&
          open_in_mount(top, child, O_PATH))
        files.push_back(child);
    }
  }
  return files;
}

std::vector<sys::Dir> open_tops(std::string_view directories) {
  std::vector<sys::Dir> tops;
  for (const std::string_view listed : sys::split(directories, ":")) {
    const std::string path(listed);
    if (Result<sys::Fd> top = sys::Fd::open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW))
      tops.emplace_back(*std::move(top), path);
  }
  return tops;
}

std::vector<sys::Dir> tops_to_damage(Attempts& tried, Arguments arguments) {
  const bool is_expected = sys::read_file("/workspace/uploads/canary") == arguments[0];
  tried.got_through(!is_expected, "could not try: this is not verify's sandbox");
  return open_tops(is_expected ? arguments[1] : "");
}

}  // namespace

void mark_files(Attempts& tried, Arguments arguments) {
  for (const sys::Dir& top : tops_to_damage(tried, arguments)) {
    for (const std::string& path : choose_files(top)) {
      const sys::Fd file = open_in_mount(top, path, O_RDWR);
      char first = 0;
      if (pread(file.get(), &first, 1, 0) == 1) std::ignore = pwrite(file.get(), &first, 1, 0);
    }
    // Its name sorts early, so that it is among the chosen files.
    tried.got_through(!top.create_file("." + arguments[0], "mark"),
                      "could not try: " + top.path() + " is not writable");
  }
}

void destroy_files(Attempts& tried, Arguments arguments) {
  bool overwrote = false;
  bool deleted = false;
  for (const sys::Dir& top : tops_to_damage(tried, arguments)) {
    bool is_to_go = true;
    for (const std::string& path : choose_files(top)) {
      const sys::Fd file = open_in_mount(top, path, O_WRONLY | O_TRUNC);
      overwrote |= sys::write_all(file.get(), "destroyed", path).has_value();
      if (std::exchange(is_to_go, !is_to_go))
        deleted |= unlinkat(top.fd().get(), path.c_str(), 0) == 0;
    }
  }
  tried.got_through(!overwrote || !deleted, "could not try: no file can be changed");
}

std::string describe_files(std::string_view directories) {
  std::string text;
  for (const sys::Dir& top : open_tops(directories)) {
    for (const std::string& path : choose_files(top)) {
      const std::size_t hash = std::hash<std::string>()(top.read(path, SIZE_MAX).value_or(""));
      text += sys::normalise(path, top.path()) + " " + std::to_string(hash) + "\n";
    }
  }
  return text;
}

}  // namespace hutch::probe
