#include "session/layer_listing.hpp"

#include "base/sys/text.hpp"
#include "base/tree/listing.hpp"

namespace hutch::session {
namespace {

/// One layer's directory at some path. The highest layer has the number 0.
struct Lower {
  std::size_t layer;
  sys::Dir dir;
};

/// The layers' directories that show through at one path, from the highest down.
using Stack = std::vector<Lower>;

/// Looks directories up in an image's layers, as the overlay does.
class Lookup {
 public:
  explicit Lookup(const BaseImage& image)
      : paths_(image.layer_paths()), layering_(image.method.layering()) {}

  /// The stack at an absolute path, among the layers from `first` down.
  Result<Stack> at(const std::string& path, std::size_t first) {  // NOLINT(misc-no-recursion)
    Stack stack;
    for (std::size_t layer = first; layer < paths_.size(); ++layer) {
      sys::Dir root = TRY(sys::Dir::open(paths_[layer]));
      stack.push_back({layer, std::move(root)});
    }
    for (const std::string_view part : sys::split(path, "/"))
      stack = TRY(within(stack, std::string(part)));
    return stack;
  }

  // NOLINTNEXTLINE(misc-no-recursion): each turn starts at a lower layer
  Result<Stack> within(const Stack& parents, std::string name) {
    Stack stack;
    for (const auto& [layer, parent] : parents) {
      const Result<struct stat> status = parent.status(name);
      if (!status) continue;
      if (!S_ISDIR(status->st_mode)) break;
      sys::Dir dir = TRY(parent.open_dir(name));
      stack.push_back({layer, std::move(dir)});
      tree::ExtendedAttributes marks = TRY(layering_.read(parent, name));
      if (marks.contains(tree::kOpaque)) break;
      if (marks.contains(tree::kRedirect)) name = marks[tree::kRedirect];
      if (name.find('/') == std::string::npos) continue;
      constexpr std::size_t kMostRedirects = 100'000;
      if (++redirects_ > kMostRedirects)
        return sys::fail(ErrorCode::TooLarge, "too many directories of the image have been moved");
      for (Lower& lower : TRY(at(name, layer + 1))) stack.push_back(std::move(lower));
      break;
    }
    return stack;
  }

 private:
  std::vector<std::string> paths_;
  tree::Layering layering_;
  std::size_t redirects_ = 0;
};

bool has_name(const Stack& stack, const std::string& name) {
  for (const Lower& lower : stack) {
    if (const auto status = lower.dir.status(name)) return !tree::is_whiteout(*status);
  }
  return false;
}

Result<std::set<std::string>> names_of(const Stack& stack) {
  std::set<std::string> names;
  for (const Lower& lower : stack) {
    for (sys::Dir::Entry& entry : TRY(lower.dir.entries())) {
      if (has_name(stack, entry.name)) names.insert(std::move(entry.name));
    }
  }
  return names;
}

/// What the image has for a directory of the upper layer.
struct Level {
  Stack stack;
  bool is_hidden = false;  ///< That directory, or one above it, has been made anew.
};

}  // namespace

Result<LayerListing> LayerListing::of(const sys::Dir& upper, const BaseImage& image) {
  const tree::Layering layering = image.method.layering();
  Lookup lookup(image);
  std::vector<Level> levels(1);
  levels[0].stack = TRY(lookup.at("/", 0));
  LayerListing listing;
  std::size_t path_bytes = 0;
  const auto visit = [&](const tree::Entry& entry) -> Result<bool> {
    path_bytes += entry.path.size();
    if (listing.nodes_.size() >= tree::Listing::kMaxEntries ||
        path_bytes > tree::Listing::kMaxPathBytes) {
      return sys::fail(ErrorCode::TooLarge,
                       "the changes cannot be listed: the session has changed more than 500,000 "
                       "files of its image, or 64MiB of paths",
                       "Run the command without asking for its changes, or commit the session and "
                       "go on from the template.");
    }
    levels.resize(entry.depth + 1);
    const std::string path = "/" + entry.path;
    const struct stat& status = entry.status;
    if (entry.depth > 0) listing.nodes_[sys::parent_of(path)].has_entries = true;
    listing.nodes_[path] = {
        status.st_mode,
        {status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec},
        has_name(levels.back().stack, entry.name)};
    if (!S_ISDIR(status.st_mode)) return false;
    // A command may have just removed it.
    auto marks = layering.read(entry.parent, entry.name).value_or(tree::ExtendedAttributes());
    const bool is_moved = listing.nodes_[path].is_moved = marks.contains(tree::kRedirect);
    const std::string& origin = is_moved ? marks[tree::kRedirect] : entry.name;
    Level level{TRY(origin.starts_with('/') ? lookup.at(origin, 0)
                                            : lookup.within(levels.back().stack, origin)),
                marks.contains(tree::kOpaque) || (levels.back().is_hidden && !is_moved)};
    levels.push_back(std::move(level));
    if (!levels.back().is_hidden) return true;
    // Whatever the directory has again replaces its node, further on.
    for (const std::string& name : TRY(names_of(levels.back().stack))) {
      listing.nodes_[path].has_entries = true;
      listing.nodes_[path + "/" + name] = {.is_in_image = true};
    }
    return true;
  };
  TRY(tree::walk(upper, {visit}));
  return listing;
}

bool LayerListing::hides(std::string path) const {
  while (path != "/") {
    path = sys::parent_of(path);
    if (const auto above = nodes_.find(path); above != nodes_.end())
      return !S_ISDIR(above->second.mode);
  }
  return false;
}

std::vector<Change> LayerListing::changes_since(const LayerListing& before) const {
  using enum Change::Kind;
  std::vector<Change> changes;
  for (const auto& [path, now] : nodes_) {
    const auto found = before.nodes_.find(path);
    const Node* old = found == before.nodes_.end() ? nullptr : &found->second;
    const bool existed = old != nullptr ? old->exists() : now.is_in_image && !before.hides(path);
    if (!now.exists()) {
      if (existed) changes.push_back({path, Deleted});
    } else if (!existed) {
      if (!now.has_entries || now.is_moved) changes.push_back({path, Created});
    } else if (S_ISDIR(now.mode) ? old != nullptr && !S_ISDIR(old->mode)
                                 : old == nullptr || old->stamp != now.stamp) {
      changes.push_back({path, Modified});
    }
  }
  for (const auto& [path, old] : before.nodes_) {
    if (old.exists() && !old.has_entries && !nodes_.contains(path))
      changes.push_back({path, Deleted});
  }
  return changes;
}

}  // namespace hutch::session
