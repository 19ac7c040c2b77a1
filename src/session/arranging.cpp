// Making directories and renaming files.

#include "session/size_check.hpp"
#include "session/transfers.hpp"

namespace hutch {

Result<> Session::make_directory(const std::string& path) {
  const std::string inside = TRY(state_->locate(path));
  TRY(size_check_of(state_->store()));
  const auto make = [&](const isolation::Files& files) { return files.make_directory(inside); };
  TRY(session::write_files(*state_, make));
  return record_transfer(state_->store(), session::Transfer::Write,
                         inside == "/" ? inside : inside + "/", 0);
}

// The audit log shows a rename as what it does to each path.
Result<> Session::rename_file(const std::string& from, const std::string& to) {
  if (from.empty() || to.empty()) return sys::fail(ErrorCode::InvalidArgument, "the path is empty");
  const std::string old_path = TRY(state_->locate(from));
  const std::string new_path = TRY(state_->locate(to));
  // It makes the directories above the new path.
  TRY(size_check_of(state_->store()));
  const auto move = [&](const isolation::Files& files) { return files.rename(old_path, new_path); };
  TRY(session::write_files(*state_, move));
  TRY(record_transfer(state_->store(), session::Transfer::Remove, old_path, 0));
  return record_transfer(state_->store(), session::Transfer::Write, new_path, 0);
}

}  // namespace hutch
