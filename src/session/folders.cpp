// A session's folders, to and from tars and the host's own directories.

#include <unistd.h>

#include <cstdio>

#include "base/sys/claim.hpp"
#include "base/sys/text.hpp"
#include "isolation/paths.hpp"
#include "session/history.hpp"
#include "session/host_folder.hpp"
#include "session/sandbox_folder.hpp"
#include "session/transfers.hpp"
#include "storage/archive/folder_tar.hpp"

namespace hutch {
namespace {

/// Once part of a stream has gone, the call cannot be made again on a new sandbox.
Error not_to_be_repeated(Error error) {
  if (!isolation::is_stop(error)) return error;
  return {ErrorCode::SessionBusy, "the session was stopped during the transfer", "Try again."};
}

Result<> write_any_folder(Session::State& state, const std::string& path,
                          const tree::Folder& folder) {
  session::Store& store = state.store();
  const std::string inside = TRY(state.locate(path));
  const Limits limits = TRY(store.rules())->policy().limits;
  const isolation::SizeCheck fits = TRY(session::size_check_for_many(store));
  std::uint64_t bytes = 0;
  const Result<> written =
      session::write_files(state, [&](const isolation::Files& files) -> Result<> {
        TRY(files.make_directory(inside));
        return session::write_into_sandbox(files, inside, folder, limits, fits, bytes)
            .map_error(not_to_be_repeated);
      });
  // What was written before an error stays, so it is logged.
  if (written || bytes > 0) TRY(record_transfer(store, session::Transfer::Write, inside, bytes));
  return written;
}

Result<> read_any_folder(Session::State& state, const std::string& path,
                         const std::function<Result<>(const tree::Folder&)>& use) {
  const std::string inside = TRY(state.locate(path));
  const auto rules = TRY(state.store().rules());
  std::uint64_t bytes = 0;
  const Result<> read = session::use_files(state, [&](const isolation::Files& files) -> Result<> {
    const tree::Folder folder = TRY(session::sandbox_folder(files, inside, rules->policy()));
    const auto counted = [&](const tree::FolderSink& take) {
      return folder([&](const tree::FolderItem& item) {
        bytes += item.size;
        return take(item);
      });
    };
    return use(counted).map_error(not_to_be_repeated);
  });
  if (read || bytes > 0)
    TRY(record_transfer(state.store(), session::Transfer::Read, inside, bytes));
  return read;
}

/// The folder is built where no command can see it, and then takes the old one's place.
Result<> upload_any_folder(Session::State& state, const std::string& name,
                           const tree::Folder& folder) {
  constexpr const char* kDraftPrefix = "upload";
  session::Store& store = state.store();
  const auto write = [&](const disk::Volume& volume,
                         const sys::Dir& uploads) -> Result<std::uint64_t> {
    const sys::Dir& root = volume.root();
    for (const std::string& left : sys::abandoned(root, kDraftPrefix))
      (void)tree::remove(root, left);
    const std::string draft_name = TRY(sys::claimed_name(kDraftPrefix));
    TRY(root.make_dir(draft_name, 0755));
    const auto build = [&]() -> Result<std::uint64_t> {
      const sys::Dir draft(TRY(sys::hold_claim(root, draft_name)), uploads.path_of(name));
      if (store.user() != sys::Owner{geteuid(), getegid()})
        TRY(sys::check(fchown(draft.fd().get(), store.user().uid, store.user().gid), "create",
                       name));
      session::HostFolderWriter writer(draft, store.user(),
                                       TRY(session::size_check_for_many(store)),
                                       TRY(store.rules())->policy().limits);
      TRY(folder([&](const tree::FolderItem& item) { return writer.add(item); }));
      TRY(session::swap_in(root, draft_name, uploads, name));
      return writer.bytes;
    };
    Result<std::uint64_t> bytes = build();
    (void)tree::remove(root, draft_name);
    return bytes;
  };
  return session::add_upload(state, name, write);
}

Result<std::vector<std::string>> fill_directory(const std::string& path, const tree::Folder& folder,
                                                const Limits& limits) {
  const sys::Dir root = TRY(sys::Dir::open(path));
  session::HostFolderWriter writer(root, limits);
  TRY(folder([&](const tree::FolderItem& item) { return writer.add(item); }));
  return std::move(writer.skipped);
}

/// A new directory appears whole or not at all.
Result<std::vector<std::string>> save_folder(std::filesystem::path path, const tree::Folder& folder,
                                             const Limits& limits) {
  if (std::error_code ignored; std::filesystem::exists(path, ignored))
    return fill_directory(path, folder, limits);
  if (!path.has_filename()) path = path.parent_path();
  const sys::Dir parent = TRY(sys::Dir::open(path.has_parent_path() ? path.parent_path() : "."));
  const std::string draft = TRY(sys::claimed_name(".hutch-draft"));
  TRY(parent.make_dir(draft, 0777));
  Result<std::vector<std::string>> skipped = fill_directory(parent.path_of(draft), folder, limits);
  if (skipped && rename(parent.path_of(draft).c_str(), path.c_str()) < 0)
    skipped = sys::fail_errno("create", path.string());
  if (!skipped) (void)tree::remove(parent, draft);
  return skipped;
}

}  // namespace

Result<std::vector<FileInfo>> Session::list_tree(const std::string& path) {
  const std::string inside = TRY(state_->locate(path));
  return session::use_files(
      *state_, [&](const isolation::Files& files) { return session::list_beneath(files, inside); });
}

Result<> Session::upload_folder(const std::string& name, const Source& tar) {
  return upload_any_folder(*state_, name, archive::read_tar(tar));
}

Result<> Session::upload_folder(const std::string& name, const std::filesystem::path& folder) {
  const sys::Dir root = TRY(sys::Dir::open(folder));
  return upload_any_folder(*state_, name, tree::host_folder(root));
}

Result<> Session::write_folder(const std::string& path, const Source& tar) {
  return write_any_folder(*state_, path, archive::read_tar(tar));
}

Result<> Session::write_folder(const std::string& path, const std::filesystem::path& folder) {
  const sys::Dir root = TRY(sys::Dir::open(folder));
  return write_any_folder(*state_, path, tree::host_folder(root));
}

Result<> Session::read_folder(const std::string& path, const Sink& tar) {
  return read_any_folder(
      *state_, path, [&](const tree::Folder& folder) { return archive::write_tar(folder, tar); });
}

Result<std::vector<std::string>> Session::download_folder(const std::string& path,
                                                          const std::filesystem::path& folder) {
  const Limits limits = TRY(policy()).limits;
  std::vector<std::string> skipped;
  TRY(read_any_folder(*state_, path, [&](const tree::Folder& items) -> Result<> {
    skipped = TRY(save_folder(folder, items, limits));
    return {};
  }));
  return skipped;
}

}  // namespace hutch
