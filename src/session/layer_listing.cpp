#include "session/layer_listing.hpp"

#include "base/sys/text.hpp"
#include "base/tree/listing.hpp"

namespace hutch::session {
namespace {

/// The layers' directories that show through at one path, from the highest down.
using Stack = std::vector<sys::Dir>;

bool has_name(const Stack& stack, const std::string& name) {
  for (const sys::Dir& dir : stack) {
    if (const auto status = dir.status(name)) return !tree::is_whiteout(*status);
  }
  return false;
}

Result<Stack> stack_at(const Stack& parents, const std::string& name,
                       const tree::Layering& layering) {
  Stack stack;
  for (const sys::Dir& parent : parents) {
    const Result<struct stat> status = parent.status(name);
    if (!status) continue;
    if (!S_ISDIR(status->st_mode)) break;
    stack.push_back(TRY(parent.open_dir(name)));
    if (TRY(layering.read(parent, name)).contains(tree::kOpaque)) break;
  }
  return stack;
}

Result<std::set<std::string>> names_of(const Stack& stack) {
  std::set<std::string> names;
  for (const sys::Dir& dir : stack) {
    for (sys::Dir::Entry& entry : TRY(dir.entries())) {
      if (has_name(stack, entry.name)) names.insert(std::move(entry.name));
    }
  }
  return names;
}

}  // namespace

Result<LayerListing> LayerListing::of(const sys::Dir& upper, const BaseImage& image) {
  const tree::Layering layering = image.method.layering();
  std::vector<Stack> stacks(1);
  for (const std::string& path : image.layer_paths())
    stacks[0].push_back(TRY(sys::Dir::open(path)));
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
    stacks.resize(entry.depth + 1);
    const std::string path = "/" + entry.path;
    const struct stat& status = entry.status;
    if (entry.depth > 0) listing.nodes_[sys::parent_of(path)].has_entries = true;
    listing.nodes_[path] = {
        status.st_mode,
        {status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec},
        has_name(stacks.back(), entry.name)};
    if (!S_ISDIR(status.st_mode)) return false;
    stacks.push_back(TRY(stack_at(stacks.back(), entry.name, layering)));
    if (stacks.back().empty() || !layering.read(entry.parent, entry.name)
                                      .value_or(tree::ExtendedAttributes())
                                      .contains(tree::kOpaque))
      return true;
    // The directory has been made anew. Whatever it has again replaces its node, further on.
    for (const std::string& name : TRY(names_of(stacks.back()))) {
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
      if (!now.has_entries) changes.push_back({path, Created});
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
