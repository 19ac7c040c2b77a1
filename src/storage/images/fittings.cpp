#include "storage/images/fittings.hpp"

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
  std::vector<Fitting> beneath;
  if (found.has_apt) {
    beneath = {{"etc", kPlainDirectory},
               {"etc/apt", kPlainDirectory},
               {"etc/apt/apt.conf.d", kPlainDirectory},
               {"etc/apt/apt.conf.d/00hutch", S_IFLNK, own + "/apt.conf"}};
  }
  beneath.insert(beneath.end(), {{"home", kPlainDirectory},
                                 {"home/agent", kPlainDirectory},
                                 {"home/agent/.hutch", kSharedDirectory},
                                 {"usr", kPlainDirectory},
                                 {"usr/local", kPlainDirectory},
                                 {"usr/local/bin", kPlainDirectory},
                                 {"usr/local/bin/sudo", S_IFLNK, wire::kEnter},
                                 {"var", kPlainDirectory},
                                 {"var/tmp", kSharedDirectory},
                                 {"workspace", kPlainDirectory},
                                 {"workspace/uploads", kPlainDirectory}});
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
  record.layers.insert(record.layers.begin(), TRY(add_small_layer(draft, beneath)));
  record.layers.push_back(TRY(add_small_layer(draft, above)));
  return {};
}

}  // namespace hutch::images
