#include "storage/images/layer_writer.hpp"

#include <fcntl.h>

#include "base/sys/text.hpp"

namespace hutch::images {
namespace {

std::string_view directory_part(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "" : path.substr(0, slash);
}

Result<sys::Dir> reach_directory(const sys::Dir& from, std::string_view path) {
  return sys::Dir(TRY(from.open_file(path.empty() ? "." : std::string(path), O_PATH | O_DIRECTORY)),
                  ".");
}

bool is_not_directory(const Error& error) {
  return error.system_error == ENOTDIR || error.system_error == ELOOP;
}

/// Names the entry by its path in the image, and tells the image's faults from the host's.
Error blame_entry(std::string_view path, Error error) {
  const int number = error.system_error;
  if (is_not_directory(error))
    return bad_image(sys::quoted(path) + " is beneath a symlink or a file").value();
  if (number == 0 || number == EINTR) return error;
  error = sys::fail_errno("unpack", sys::quoted(path), number).value();
  if (sys::contains(std::array{ENAMETOOLONG, ENOENT, EEXIST, EMLINK, EINVAL}, number))
    error.code = ErrorCode::InvalidArchive;
  return error;
}

}  // namespace

Result<> write_piece(const sys::Fd& file, off_t offset, std::string_view piece) {
  constexpr std::size_t kSmallestHole = 4096;
  if (piece.size() >= kSmallestHole && piece[0] == '\0' && piece.starts_with(piece.substr(1)))
    return {};
  TRY(sys::check(lseek(file.get(), offset, SEEK_SET), "write a file"));
  return sys::write_all(file.get(), piece, "a file");
}

Result<> LayerWriter::remember(std::string_view path) {
  constexpr std::size_t kMost = 256 << 20;
  constexpr std::size_t kOverhead = 100;
  remembered_ += path.size() + kOverhead;
  if (remembered_ <= kMost) return {};
  return sys::fail(ErrorCode::TooLarge,
                   "the paths of its directories and whiteouts take more than 256MiB");
}

Result<> LayerWriter::enter(std::string_view path) {
  if (parent_ && path == parent_path_) return {};
  Result<sys::Dir> dir = reach_directory(root_, path);
  if (!dir && dir.error().system_error == ENOENT) {
    dir = reach_directory(root_, "");
    for (const std::string_view part : sys::split(path, "/")) {
      const sys::Dir above = TRY(std::move(dir));
      dir = reach_directory(above, part);
      if (dir || dir.error().system_error != ENOENT) continue;
      const std::string name(part);
      TRY(intake_.count_entry());
      TRY(above.make_dir(name));
      TRY(set_metadata(above, name, {.mode = S_IFDIR | 0755}));
      dir = reach_directory(above, part);
    }
  }
  parent_ = TRY(std::move(dir));
  parent_path_ = path;
  return {};
}

Result<> LayerWriter::set_metadata(const sys::Dir& dir, const std::string& name,
                                   const tree::Item& item) const {
  tree::ExtendedAttributes attributes = item.attributes;
  std::erase_if(attributes, [](const auto& pair) { return !pair.first.starts_with("user."); });
  TRY(layering_.write(dir, name, item.mode, attributes));

  const int at = dir.fd().get();
  const sys::Owner owner = layering_.stored(item.owner);
  TRY(sys::check(fchownat(at, name.c_str(), owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW), "chown"));
  const mode_t kept = S_ISDIR(item.mode) ? 03777 : 01777;
  if (!S_ISLNK(item.mode))
    TRY(sys::check(fchmodat(at, name.c_str(), item.mode & kept, 0), "chmod"));
  const std::array times{item.modified, item.modified};
  return sys::check(utimensat(at, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "set a time");
}

Result<bool> LayerWriter::link(const std::string& name, const std::string& target) {
  const std::string last = sys::name_of(target);
  const Result<sys::Dir> dir = reach_directory(root_, directory_part(target));
  const Result<struct stat> status = dir ? dir->status(last) : sys::Failure(dir.error());
  if (!status && (status.error().system_error == ENOENT || is_not_directory(status.error())))
    return left_out_.contains(target);
  if (S_ISDIR(TRY(status).st_mode)) return false;
  TRY(sys::check(linkat(dir->fd().get(), last.c_str(), parent_.fd().get(), name.c_str(), 0),
                 "link"));
  return true;
}

Result<> LayerWriter::create(const tree::Item& item, const std::string& name,
                             const tree::Builder::Fill& fill) {
  const int at = parent_.fd().get();
  const std::string path(item.path);
  const Result<struct stat> old = parent_.status(name);
  const bool merges = old && S_ISDIR(old->st_mode) && S_ISDIR(item.mode);
  if (old && !merges) TRY(tree::remove(parent_, name));
  early_links_.erase(path);

  if (S_ISDIR(item.mode)) {
    if (!merges) TRY(parent_.make_dir(name));
    TRY(remember(path));
    directory_times_[path] = item.modified;
  } else if (S_ISLNK(item.mode)) {
    TRY(sys::check(symlinkat(item.link.c_str(), at, name.c_str()), "create"));
  } else if (S_ISFIFO(item.mode)) {
    TRY(sys::check(mkfifoat(at, name.c_str(), 0600), "create"));
  } else if (!S_ISREG(item.mode)) {
    left_out_.insert(path);
    return remember(path);
  } else if (!item.link.empty()) {
    if (TRY(link(name, item.link))) return {};
    early_links_[path] = item.link;
    return remember(path + item.link);
  } else {
    const sys::Fd file = TRY(parent_.open_file(name, O_WRONLY | O_CREAT | O_EXCL));
    TRY(fill(file));
    if (lseek(file.get(), 0, SEEK_END) != item.size)
      TRY(sys::check(ftruncate(file.get(), item.size), "write a file"));
  }
  return set_metadata(parent_, name, item);
}

Result<> LayerWriter::add(const tree::Item& item, const tree::Builder::Fill& fill) {
  TRY(intake_.count_entry());
  if (item.path.empty())
    return S_ISDIR(item.mode) ? Result<>() : bad_image("its root is not a directory");
  // tar writes a file that it is given twice as a hard link to itself.
  if (S_ISREG(item.mode) && item.link == item.path) return {};
  return enter(directory_part(item.path))
      .and_then([&] { return create(item, sys::name_of(item.path), fill); })
      .map_error([&](Error error) { return blame_entry(item.path, std::move(error)); });
}

Result<> LayerWriter::hide(std::string_view path, bool only_contents) {
  TRY(intake_.count_entry());
  hidden_[path.empty() ? "" : std::string(path) + "/"] |= only_contents;
  return remember(path);
}

// A whiteout applies only to lower layers, so whatever this layer has by that name stays.
Result<> LayerWriter::write_hidden(const std::string& path, bool only_contents) {
  const Result<> entered = enter(only_contents ? path : directory_part(path));
  if (!entered) return is_not_directory(entered.error()) ? Result<>() : entered;
  const std::string name = only_contents ? "." : sys::name_of(path);
  if (const Result<struct stat> status = parent_.status(name))
    return layering_.write(parent_, name, status->st_mode, {{tree::kOpaque, "y"}});
  return sys::check(mknodat(parent_.fd().get(), name.c_str(), S_IFCHR, 0), "create");
}

Result<> LayerWriter::finish() {
  for (const auto& [path, target] : early_links_) {
    TRY(intake_.advance());
    const Result<bool> linked = enter(directory_part(path)).and_then([&, &p = path, &t = target] {
      return link(sys::name_of(p), t);
    });
    if (!linked) return sys::Failure(blame_entry(path, linked.error()));
    if (!*linked) {
      return bad_image(sys::quoted(path) + " is a hard link to " + sys::quoted(target) +
                       ", which is not a file of the same layer");
    }
  }

  // An overlay would list a whiteout that is inside a hidden directory, as a broken entry.
  const std::string* covering = nullptr;
  for (const auto& [key, only_contents] : hidden_) {
    if (covering != nullptr && key.starts_with(*covering)) continue;
    covering = &key;
    TRY(intake_.advance());
    const std::string path(directory_part(key));
    if (const Result<> written = write_hidden(path, only_contents); !written)
      return sys::Failure(blame_entry(path, written.error()));
  }

  for (const auto& [path, modified] : directory_times_) {
    TRY(intake_.advance());
    const std::array times{modified, modified};
    // If it is not there, a later item has replaced it.
    if (const Result<sys::Dir> dir = reach_directory(root_, path))
      TRY(sys::check(utimensat(dir->fd().get(), ".", times.data(), 0), "set a directory's time"));
  }
  return {};
}

}  // namespace hutch::images
