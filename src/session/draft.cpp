// Stores that are made before their session is asked for.

#include <fcntl.h>

#include <ctime>

#include "audit/format.hpp"
#include "session/store.hpp"

namespace hutch::session {

Result<std::shared_ptr<Store>> Store::draft(const Host& host, const Policy& policy) {
  std::shared_ptr<Store> store = TRY(begin(host, policy, true, {}));
  TRY(TRY(store->lay_out_kept(policy, {})).sync());
  return store;
}

Result<std::shared_ptr<Store>> Store::keep_as(const std::string& id) {
  mark_created();
  NewFiles files(dir());
  TRY(write_record(files));
  return publish(id, {}, files);
}

Result<std::shared_ptr<Store>> Store::open_for_keeper(const Host& host, const std::string& name) {
  if (!name.starts_with('/')) return open(host, name);
  Home home = TRY(Home::open(host));
  std::shared_ptr<Store> store(new Store(host, std::move(home)));
  store->dir_ = TRY(TRY(store->home_.run()).open_dir(name.substr(name.rfind('/') + 1)));
  store->id_ = name;
  TRY(store->read_record());
  return store;
}

Result<> Store::take_id(const std::string& id) {
  TRY(check_id(id));
  if (!is_draft_in_keeper())
    return sys::fail(ErrorCode::InvalidArgument, "the session has an ID already");
  std::string path = TRY(home_.sessions()).path_of(id);
  dir_ = sys::Dir(TRY(dir_.fd().duplicate()), std::move(path));
  id_ = id;
  return {};
}

void Store::mark_created() {
  created_ = std::time(nullptr);
  utimensat(dir().fd().get(), audit::kLogFile, nullptr, AT_SYMLINK_NOFOLLOW);
}

}  // namespace hutch::session
