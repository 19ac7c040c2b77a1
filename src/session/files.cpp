// A session's files, with each transfer in the audit log.

#include "base/sys/text.hpp"
#include "isolation/paths.hpp"
#include "session/hints.hpp"
#include "session/size_check.hpp"
#include "session/transfers.hpp"

namespace hutch {

using isolation::Files;
using session::Transfer;
using session::use_files;

namespace {

/// Gives a failure the hint that a command would get for it.
template <class T>
Result<T> with_hint(session::Store& store, Result<T> result) {
  if (result || !result.error().hint.empty() ||
      !sys::contains(std::array{EACCES, EROFS, EBUSY}, result.error().system_error))
    return result;
  const auto rules = TRY(store.rules());
  const std::vector<std::string> hints =
      session::hints_for(*rules, {.err = result.error().message, .exit_code = 1}, {});
  // The hint about running programs from /tmp is of no use here.
  for (const std::string& hint : hints) {
    if (hint.find("noexec") == std::string::npos) result.error().hint = hint;
  }
  return result;
}

Result<> store_file(Session::State& state, const std::string& path, const Source& source,
                    const isolation::Attributes& attributes) {
  const std::string inside = TRY(state.locate(path));
  const isolation::SizeCheck fits = TRY(size_check_of(state.store()));
  const std::uint64_t bytes =
      TRY(with_hint(state.store(), session::write_files(state, [&](const Files& files) {
                      return files.write(inside, source, fits, attributes);
                    })));
  return record_transfer(state.store(), Transfer::Write, inside, bytes);
}

}  // namespace

Result<> Session::upload(const std::string& name, const Source& source, bool executable) {
  session::Store& store = state_->store();
  return session::add_upload(
      *state_, name, [&](const disk::Volume&, const sys::Dir& uploads) -> Result<std::uint64_t> {
        return isolation::write_whole(uploads, name, source, TRY(size_check_of(store)),
                                      isolation::Rights(store.user()), {executable ? 0755 : 0644});
      });
}

Result<> Session::remove_upload(const std::string& name) {
  TRY(session::check_upload_name(name));
  session::Store& store = state_->store();
  const sys::Fd lock = TRY(store.lock(LOCK_SH));
  const disk::Volume volume = TRY(store.volume());
  const Result<sys::Dir> uploads = volume.root().open_dir("uploads");
  if (!uploads || !uploads->status(name)) {
    return sys::fail_errno("remove the upload", name, ENOENT);
  }
  TRY(tree::remove(*uploads, name));
  return record_transfer(store, Transfer::Remove, isolation::kUploads + ("/" + name), 0);
}

Result<> Session::read_file(const std::string& path, const Sink& sink) {
  const std::string inside = TRY(state_->locate(path));
  const auto read = [&](const Files& files) { return files.read(inside, sink); };
  const std::uint64_t bytes = TRY(with_hint(state_->store(), use_files(*state_, read)));
  return record_transfer(state_->store(), Transfer::Read, inside, bytes);
}

Result<> Session::write_file(const std::string& path, const Source& source) {
  return store_file(*state_, path, source, {});
}

Result<> Session::write_file_with(const std::string& path, const Source& source,
                                  const FileAttributes& attributes) {
  return store_file(*state_, path, source, {.extended = attributes});
}

Result<> Session::write_program(const std::string& path, const Source& source) {
  return store_file(*state_, path, source, {.mode = 0755});
}

Result<std::vector<FileInfo>> Session::list_files(const std::string& path) {
  const std::string inside = TRY(state_->locate(path));
  return use_files(*state_, [&](const Files& files) { return files.list(inside); });
}

Result<FileInfo> Session::stat_file(const std::string& path) {
  const std::string inside = TRY(state_->locate(path));
  return use_files(*state_, [&](const Files& files) { return files.stat(inside); });
}

Result<std::vector<FileInfo>> Session::examine_files(const std::string& path, std::uint32_t depth) {
  const std::string inside = TRY(state_->locate(path));
  return use_files(*state_, [&](const Files& files) { return files.examine(inside, depth); });
}

Result<> Session::remove_file(const std::string& path) {
  const std::string inside = TRY(state_->locate(path));
  const auto remove = [&](const Files& files) { return files.remove(inside); };
  TRY(with_hint(state_->store(), use_files(*state_, remove)));
  return record_transfer(state_->store(), Transfer::Remove, inside, 0);
}

}  // namespace hutch
