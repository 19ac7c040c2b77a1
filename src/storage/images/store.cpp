#include "storage/images/store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/sys/claim.hpp"
#include "base/sys/text.hpp"
#include "base/sys/timed_lock.hpp"
#include "base/tree/walk.hpp"

namespace hutch::images {
namespace {

bool is_missing(const Error& error) {
  return error.system_error == ENOENT || error.system_error == ENOTDIR;
}

sys::Failure no_such_image(const std::string& name) {
  return sys::fail(ErrorCode::NotFound, "there is no image " + sys::quoted(name),
                   "`hutch image list` shows the images. `hutch image pull` and `hutch image "
                   "import` add one.");
}

Result<std::vector<std::string>> names_in(const Result<sys::Dir>& dir) {
  std::vector<std::string> names;
  if (!dir && is_missing(dir.error())) return names;
  if (!dir) return sys::Failure(dir.error());
  for (sys::Dir::Entry& entry : TRY(dir->entries())) names.push_back(std::move(entry.name));
  std::ranges::sort(names);
  return names;
}

/// Calls `take` with each session's ID, which is empty for a temporary one, and its image's record.
/// A new session moves from `run` to `sessions`, so in that order none is missed.
Result<> for_each_pin(const std::string& home,
                      const std::function<Result<>(const std::string&, std::string_view)>& take) {
  for (const std::string part : {"run", "sessions"}) {
    const Result<sys::Dir> dir = sys::Dir::open(home + "/" + part);
    for (const std::string& name : TRY(names_in(dir))) {
      const Result<std::string> text = dir->read(name + "/" + kPin);
      if (!text && is_missing(text.error())) continue;
      TRY(take(part == "run" ? "" : name, TRY(text)));
    }
  }
  return {};
}

}  // namespace

std::string file_name_of(std::string name) {
  std::ranges::replace(name, '/', '+');
  return name;
}

Result<sys::Dir> Store::open_part(const std::string& name) const {
  return sys::Dir::open(host_.home / "images" / name);
}

std::string Store::path_of_layer(const std::string& id) const {
  return host_.home / "images" / "layers" / id;
}

Result<Method> Store::method() {
  const std::scoped_lock lock(mutex_);
  if (method_) return *method_;
  const Method stored = TRY(Method::parse(TRY(sys::read_file(host_.home / "images" / "method"))));
  if (stored.caller != geteuid()) {
    return sys::fail(ErrorCode::HostNotReady,
                     "this home's images were stored by uid " + std::to_string(stored.caller),
                     "Use them as that user, or use another HUTCH_HOME.");
  }
  return method_.emplace(stored);
}

Result<> Store::with_rights(const std::function<Result<>()>& work) {
  // This is also so in a call from within `work`.
  if (geteuid() == 0) return work();
  const Method stored = TRY(method());
  {
    const std::scoped_lock lock(mutex_);
    if (!namespace_) namespace_ = TRY(stored.make_namespace(host_));
  }
  return sys::run_in_user_namespace(namespace_, work);
}

Result<sys::Fd> Store::lock_names(int operation) const {
  const std::string path = host_.home / "images" / "names.lock";
  sys::Fd file = TRY(sys::Fd::open(path, O_RDWR | O_CREAT));
  TRY(sys::lock_in_time(file, operation, path, [] { return Result<>(); }));
  return file;
}

Result<Record> Store::find(const std::string& name) const {
  TRY(check_name(name));
  const Result<std::string> text =
      sys::read_file(host_.home / "images" / "names" / file_name_of(name));
  if (!text && is_missing(text.error())) return no_such_image(name);
  return Record::parse(TRY(text)).map_error([&](Error error) {
    error.message.insert(0, sys::quoted(name) + ": ");
    if (error.hint.empty()) error.hint = "Delete the image, and import it again.";
    return error;
  });
}

Result<std::vector<Record>> Store::list() const {
  std::vector<Record> records;
  for (std::string name : TRY(names_in(open_part("names")))) {
    std::ranges::replace(name, '+', '/');
    if (!check_name(name)) continue;
    Result<Record> record = find(name);
    if (record || record.error().code != ErrorCode::NotFound)
      records.push_back(TRY(std::move(record)));
  }
  return records;
}

Result<std::set<std::string>> Store::layers() const {
  const std::vector<std::string> ids = TRY(names_in(open_part("layers")));
  return std::set(ids.begin(), ids.end());
}

Result<Record> Store::pin(const std::string& name, const sys::Dir& session) const {
  TRY(check_name(name));
  const Result<sys::Fd> lock = lock_names(LOCK_SH);
  if (!lock) return is_missing(lock.error()) ? no_such_image(name) : sys::Failure(lock.error());
  Record record = TRY(find(name));
  const std::string path = host_.home / "images" / "names" / file_name_of(name);
  TRY(sys::check(linkat(AT_FDCWD, path.c_str(), session.fd().get(), kPin, 0), "use the image",
                 name));
  return record;
}

Result<> Store::check_unused(const std::string& name) const {
  std::size_t count = 0;
  std::vector<std::string> some;
  // A server's tenant reads this about its template NAME@TENANT, and must see no other's sessions.
  const std::size_t at = name.find_last_of("@:");
  const std::string tenant = at != std::string::npos && name[at] == '@' ? name.substr(at) : "";
  TRY(for_each_pin(host_.home, [&](const std::string& id, std::string_view text) -> Result<> {
    if (sys::field(text, "name") != name) return {};
    ++count;
    if (!id.empty() && id.ends_with(tenant) && some.size() < 5) some.push_back(id);
    return {};
  }));
  if (count == 0) return {};
  return sys::fail(ErrorCode::SessionBusy,
                   "the image " + sys::quoted(name) + " is in use by " + std::to_string(count) +
                       (count == 1 ? " session" : " sessions") +
                       (some.empty() ? "" : ", such as " + sys::join(some, ", ")),
                   "Delete or close those sessions first.");
}

Result<> Store::remove(const std::string& name) const {
  // One that is damaged can be deleted too.
  if (const auto found = find(name); !found && found.error().code != ErrorCode::InvalidArchive)
    return sys::Failure(found.error());
  const sys::Fd lock = TRY(lock_names(LOCK_EX));
  TRY(check_unused(name));
  const Result<> removed = TRY(open_part("names")).remove_file(file_name_of(name));
  return removed || !is_missing(removed.error()) ? removed : no_such_image(name);
}

Result<> Store::sweep_drafts() {
  const sys::Dir drafts = TRY(open_part("drafts"));
  for (const std::string& name : sys::abandoned(drafts, "draft"))
    TRY(with_rights([&] { return tree::remove(drafts, name); }));
  return {};
}

Result<> Store::collect() {
  if (const auto stored = method(); !stored)
    return is_missing(stored.error()) ? Result<>() : sys::Failure(stored.error());
  TRY(sweep_drafts());
  const sys::Dir drafts = TRY(open_part("drafts"));
  const sys::Dir all = TRY(open_part("layers"));
  sys::Fd lock = TRY(lock_names(LOCK_EX));
  if (!TRY(drafts.entries()).empty()) return {};
  std::set<std::string> unused = TRY(layers());
  const auto keep = [&](const Record& record) {
    for (const LayerInfo& layer : record.layers) unused.erase(layer.id);
  };
  for (const Record& record : TRY(list())) keep(record);
  if (unused.empty()) return {};
  TRY(for_each_pin(host_.home, [&](const std::string&, std::string_view text) {
    return Record::parse(text).map(keep);
  }));

  // They are moved away first, so that a crash cannot leave half of a layer under its ID.
  const std::string name = TRY(sys::claimed_name("draft"));
  TRY(drafts.make_dir(name));
  const sys::Fd rubbish = TRY(sys::hold_claim(drafts, name));
  TRY(with_rights([&]() -> Result<> {
    for (const std::string& id : unused)
      TRY(sys::check(renameat(all.fd().get(), id.c_str(), rubbish.get(), id.c_str()), "remove",
                     id));
    return sys::check(fsync(all.fd().get()), "write", all.path());
  }));
  lock.close();
  return with_rights([&] { return tree::remove(drafts, name); });
}

}  // namespace hutch::images
