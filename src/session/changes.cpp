#include "session/changes.hpp"

#include "base/sys/text.hpp"
#include "isolation/paths.hpp"

namespace hutch::session {

Result<Baseline> Baseline::take(Store& store, const isolation::Files& files) {
  Baseline baseline;
  if (!store.image() || !store.workspace().empty())
    baseline.workspace_ = TRY(files.list_tree(isolation::kWorkspace));
  if (!store.image()) return baseline;
  const disk::Volume volume = TRY(store.volume());
  TRY(store.with_rights([&]() -> Result<> {
    baseline.upper_ = TRY(LayerListing::of(TRY(volume.root().open_dir(kUpper)), *store.image()));
    return {};
  }));
  return baseline;
}

std::optional<std::vector<Change>> Baseline::changes(Store& store,
                                                     const isolation::Files& files) const {
  Result<std::vector<Change>> found = compare(store, files);
  return found ? std::optional(*std::move(found)) : std::nullopt;
}

Result<std::vector<Change>> Baseline::compare(Store& store, const isolation::Files& files) const {
  const Baseline now = TRY(take(store, files));
  std::vector<Change> all;
  if (workspace_ && now.workspace_) all = TRY(now.workspace_->changes_since(*workspace_));
  if (!upper_ || !now.upper_) return all;

  const auto rules = TRY(store.rules());
  const std::string& base = rules->base_directory;
  for (auto& [path, kind] : now.upper_->changes_since(*upper_)) {
    const bool is_hutchs = sys::is_within(path, files.state_directory()) ||
                           path.starts_with(std::string(isolation::kVarTmp) + "/hutch-");
    if (base != path && sys::is_within(path, base)) {
      if (!is_hutchs) all.push_back({path.substr(base == "/" ? 1 : base.size() + 1), kind});
    } else if (rules->image && !is_hutchs) {
      all.push_back({std::move(path), kind});
    }
  }
  if (all.size() > tree::Listing::kMaxChanges)
    return sys::fail(ErrorCode::TooLarge, "there are too many changes to list");
  std::ranges::sort(all, {}, &Change::path);
  return all;
}

}  // namespace hutch::session
