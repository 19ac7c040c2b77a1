#include "storage/images/intake.hpp"

namespace hutch::images {
namespace {

constexpr std::chrono::seconds kBetweenReports{2};
constexpr std::chrono::milliseconds kBetweenQuestions{10};

std::string in_mebibytes(std::uint64_t bytes) {
  const std::uint64_t tenths = (bytes / 1024 * 10 + 512) / 1024;
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + "MiB";
}

}  // namespace

void Intake::begin(std::string step, std::uint64_t total) {
  step_ = std::move(step);
  total_ = total;
  done_ = 0;
  next_report_ = sys::Clock::now() + kBetweenReports;
  next_question_ = {};
  if (progress_.on_step)
    progress_.on_step(total == 0 ? step_ : step_ + " (" + in_mebibytes(total) + ")");
}

Result<> Intake::advance(std::uint64_t bytes) {
  done_ += bytes;
  const sys::Instant now = sys::Clock::now();
  if (now >= next_report_ && progress_.on_step) {
    next_report_ = now + kBetweenReports;
    progress_.on_step(step_ + ": " + in_mebibytes(done_) +
                      (total_ == 0 ? " so far" : " of " + in_mebibytes(total_)));
  }
  if (now < next_question_) return {};
  if (progress_.interrupted && progress_.interrupted())
    return sys::Failure(Error{ErrorCode::SystemError, "it was interrupted", {}, EINTR});
  next_question_ = now + kBetweenQuestions;
  return {};
}

Result<> Intake::check_room(std::uint64_t bytes) const {
  if (bytes <= kMaxImageBytes - bytes_) return {};
  return sys::fail(ErrorCode::TooLarge, "the image takes more than 128GiB");
}

Result<> Intake::count_bytes(std::uint64_t bytes) {
  TRY(check_room(bytes));
  bytes_ += bytes;
  return advance();
}

Result<> Intake::count_entry() {
  if (++entries_ <= kMaxImageEntries) return advance();
  return sys::fail(ErrorCode::TooLarge, "the image has more than 5,000,000 files and directories");
}

}  // namespace hutch::images
