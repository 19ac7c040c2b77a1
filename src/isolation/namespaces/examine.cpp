// Describing files in detail: owners' names, extended attributes and where symlinks lead.

#include <fcntl.h>
#include <sys/xattr.h>

#include <climits>

#include "base/sys/text.hpp"
#include "isolation/namespaces/files.hpp"

namespace hutch::isolation::namespaces {
namespace {

constexpr std::size_t kMostExamined = 100'000;
constexpr std::size_t kMostDetailBytes = 16 << 20;

/// The names in /etc/passwd or /etc/group, by number.
class AccountNames {
 public:
  explicit AccountNames(const Result<sys::Fd>& file) {
    const std::string text = file ? sys::read_all(file->get(), {}, 1 << 20).value_or("") : "";
    for (const std::string_view line : sys::split(text, "\n")) {
      const std::size_t name_end = line.find(':');
      const std::size_t password_end = line.find(':', name_end + 1);
      if (name_end > LOGIN_NAME_MAX || password_end == std::string_view::npos) continue;
      const std::string_view rest = line.substr(password_end + 1);
      if (const auto id = sys::to_integer<std::uint32_t>(rest.substr(0, rest.find(':'))))
        names_.emplace(*id, line.substr(0, name_end));
    }
  }

  [[nodiscard]] std::string of(std::uint32_t id) const {
    const auto found = names_.find(id);
    return found == names_.end() ? std::to_string(id) : found->second;
  }

 private:
  std::map<std::uint32_t, std::string> names_;
};

/// It leaves out those that cannot be read, and those past the first 64 KiB.
FileAttributes user_attributes_of(const sys::Fd& file) {
  const std::string path = file.proc_path();
  FileAttributes attributes;
  if (listxattr(path.c_str(), nullptr, 0) <= 0) return attributes;
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(std::max<ssize_t>(listxattr(path.c_str(), names.data(), names.size()), 0));
  std::string value(XATTR_SIZE_MAX, '\0');
  std::size_t room = value.size();
  for (const std::string_view name : sys::split(names, {"\0", 1})) {
    if (!name.starts_with(kUserAttribute) || room == 0) continue;
    const ssize_t size = getxattr(path.c_str(), std::string(name).c_str(), value.data(), room);
    if (size < 0) continue;
    attributes.emplace(name.substr(kUserAttribute.size()), value.substr(0, size));
    room -= size;
  }
  return attributes;
}

std::size_t bytes_in(const FileInfo& file) {
  const FileInfo::Details& details = *file.details;
  std::size_t bytes = file.name.size() + file.target.size() + details.path.size() +
                      details.real_path.size() + details.owner.size() + details.group.size();
  for (const auto& [name, value] : details.attributes) bytes += name.size() + value.size() + 64;
  return bytes;
}

}  // namespace

FileInfo::Details Files::details_of(const std::string& path, const FileInfo& file) const {
  FileInfo::Details details{.path = sys::normalise(path)};
  const Result<sys::Fd> real = pin(path);
  const Result<struct stat> status = real ? real->status() : sys::Failure(real.error());
  if (!status) return details;
  details.real_type = type_of(status->st_mode);
  details.real_mode = status->st_mode & 07777;
  // The kernel gives a path in another mount namespace as that namespace sees it.
  if (file.type == FileInfo::Type::Symlink) {
    details.real_path = sys::read_link(real->proc_path()).value_or("");
    const std::string top = sys::read_link(root_.proc_path()).value_or("/");
    if (top != "/" && sys::is_within(details.real_path, top))
      details.real_path = sys::normalise(details.real_path.substr(top.size()));
  }
  details.attributes = user_attributes_of(*real);
  return details;
}

Result<std::vector<FileInfo>> Files::examine(const std::string& path, std::uint32_t depth) const {
  return rights_.use([&]() -> Result<std::vector<FileInfo>> {
    const AccountNames users(open_as_user("/etc/passwd"));
    const AccountNames groups(open_as_user("/etc/group"));
    std::vector<FileInfo> files;
    std::size_t bytes = 0;

    // The files that are still to be described, with the next one last.
    struct Waiting {
      std::string path;
      FileInfo file;
      std::uint32_t depth;
    };
    std::vector<Waiting> waiting;
    const auto check_room = [&]() -> Result<> {
      if (files.size() + waiting.size() <= kMostExamined && bytes <= kMostDetailBytes) return {};
      return sys::fail(ErrorCode::TooLarge,
                       path + " has more than 100,000 entries, or 16MiB of names and attributes",
                       "List less of it, or list it with a command.");
    };
    const auto add = [&](const std::string& parent, std::vector<FileInfo> entries,
                         std::uint32_t level) -> Result<> {
      for (; !entries.empty(); entries.pop_back()) {
        std::string own = (parent == "/" ? "" : parent) + "/" + entries.back().name;
        bytes += own.size();
        waiting.push_back({std::move(own), std::move(entries.back()), level});
        TRY(check_room());
      }
      return {};
    };

    if (depth == 0) {
      FileInfo itself = TRY(stat_as_user(path));
      waiting.push_back({path, std::move(itself), 0});
    } else {
      TRY(add(path, TRY(list_as_user(path)), 1));
    }
    while (!waiting.empty()) {
      Waiting next = std::move(waiting.back());
      waiting.pop_back();
      FileInfo& file = files.emplace_back(std::move(next.file));
      file.details = details_of(next.path, file);
      file.details->owner = users.of(file.uid);
      file.details->group = groups.of(file.gid);
      bytes += bytes_in(file);
      TRY(check_room());
      if (file.type != FileInfo::Type::Directory || next.depth >= depth) continue;
      Result<std::vector<FileInfo>> entries = list_as_user(next.path);
      // A directory may be closed to the user, or a command may have just removed it.
      if (!entries && sys::contains(std::array{EACCES, ENOENT}, entries.error().system_error))
        continue;
      TRY(add(next.path, TRY(std::move(entries)), next.depth + 1));
    }
    TRY(check_mounted());
    return files;
  });
}

}  // namespace hutch::isolation::namespaces
