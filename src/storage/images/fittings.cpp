#include "storage/images/fittings.hpp"

#include <climits>

#include "base/sys/accounts.hpp"
#include "base/sys/text.hpp"
#include "base/tree/builder.hpp"
#include "base/wire/plan.hpp"

namespace hutch::images {
namespace {

struct Fitting {
  std::string path;
  mode_t mode;
  std::string content;  ///< Or a symlink's target.
};

constexpr mode_t kPlainDirectory = S_IFDIR | 0755;
constexpr mode_t kSharedDirectory = S_IFDIR | 01777;

Result<LayerInfo> add_small_layer(Draft& draft, const std::vector<Fitting>& fittings) {
  return draft.add_layer(
      [&](const sys::Dir& root, const tree::Layering& layering) -> Result<std::string> {
        tree::Builder builder(root, layering);
        std::string description = "hutch-fittings-1";
        for (const auto& [path, mode, content] : fittings) {
          description += "\n" + path + " " + std::to_string(mode) + " " + sha256_of(content);
          TRY(builder.add({.path = path, .mode = mode, .link = S_ISLNK(mode) ? content : ""},
                          [&, &text = content](const sys::Fd& file) {
                            return sys::write_all(file.get(), text, "a layer");
                          }));
        }
        TRY(builder.finish());
        return sha256_of(description);
      });
}

/// Adds the directories above each, and puts them in the order of a walk. Of two at one path, the
/// earlier stays.
std::vector<Fitting> with_parents(const std::vector<Fitting>& fittings) {
  std::map<std::vector<std::string_view>, Fitting> tree;
  for (const Fitting& fitting : fittings) {
    std::vector<std::string_view> parts;
    for (const std::string_view part : sys::split(fitting.path, "/")) {
      parts.push_back(part);
      const std::string path = sys::join(parts, "/");
      const auto place =
          tree.emplace(parts, path == fitting.path ? fitting : Fitting{path, kPlainDirectory})
              .first;
      if (!S_ISDIR(place->second.mode)) break;
    }
  }
  std::vector<Fitting> all;
  all.reserve(tree.size());
  for (const auto& [parts, fitting] : tree) all.push_back(fitting);
  return all;
}

/// What the image's own layers have, as far as can be told without following a symlink.
struct Survey {
  std::string passwd;
  std::string group;
  bool has_apt = false;
  bool has_workspace = false;
};

Result<Survey> survey(Draft& draft, const Record& record) {
  constexpr std::size_t kLargestAccounts = 16 << 20;
  Survey found;
  TRY(draft.store().with_rights([&]() -> Result<> {
    for (const LayerInfo& layer : record.layers) {
      const sys::Dir root = TRY(draft.open_layer(layer.id));
      if (const auto status = root.status("workspace"))
        found.has_workspace = S_ISDIR(status->st_mode);
      const Result<sys::Dir> etc = root.open_dir("etc");
      if (!etc) continue;
      found.has_apt |= etc->open_dir("apt").has_value();
      for (auto [name, text] : {std::pair{"passwd", &found.passwd}, {"group", &found.group}}) {
        if (const Result<sys::Fd> file = tree::open_regular(*etc, name))
          *text = TRY(sys::read_all(file->get(), name, kLargestAccounts));
      }
    }
    return {};
  }));
  return found;
}

}  // namespace

Result<> add_fittings(Draft& draft, Record& record) {
  if (record.working_directory.size() >= PATH_MAX)
    return sys::fail(ErrorCode::InvalidArchive, "the image's working directory is too long");
  const Survey found = TRY(survey(draft, record));
  const sys::Account account =
      TRY(sys::Account::find(record.user, found.passwd, found.group).map_error([](Error error) {
        error.code = ErrorCode::InvalidArchive;
        return error;
      }));
  record.owner = account.owner;
  const auto home = record.environment.find("HOME");
  record.home = sys::normalise(home == record.environment.end() ? account.home : home->second);

  const std::string own = wire::kImageFiles;
  std::vector<Fitting> beneath{{"usr/local/bin/sudo", S_IFLNK, wire::kEnter},
                               {"var/tmp", kSharedDirectory},
                               {"workspace/uploads", kPlainDirectory}};
  if (found.has_apt) beneath.push_back({"etc/apt/apt.conf.d/00hutch", S_IFLNK, own + "/apt.conf"});
  // A container engine makes the working directory if the image lacks it.
  if (const std::string start = sys::normalise(record.working_directory); start != "/")
    beneath.push_back({start.substr(1), kPlainDirectory});
  std::vector<Fitting> above{
      {own.substr(1), kPlainDirectory},
      {"dev", kPlainDirectory},
      {"etc", kPlainDirectory},
      {"etc/hostname", S_IFREG | 0644, "hutch\n"},
      {"etc/hosts", S_IFREG | 0644, "127.0.0.1 localhost hutch\n::1 localhost\n"},
      {"etc/resolv.conf", S_IFREG | 0644, "nameserver 127.0.0.1\n"},
      {"proc", kPlainDirectory},
      {"sys", kPlainDirectory},
      {"tmp", kSharedDirectory}};
  if (!found.has_workspace)
    above.push_back({"workspace", account.owner.uid == 0 ? kPlainDirectory : S_IFDIR | 0777});
  record.layers.insert(record.layers.begin(), TRY(add_small_layer(draft, with_parents(beneath))));
  record.layers.push_back(TRY(add_small_layer(draft, above)));
  return {};
}

}  // namespace hutch::images
