#pragma once

#include "base/sys/clock.hpp"
#include "base/sys/error.hpp"
#include "storage/images/record.hpp"

namespace hutch::images {

/// The limits of one import. docs/importing.md states them.
inline constexpr std::uint64_t kMaxImageBytes = std::uint64_t{128} << 30;
inline constexpr std::uint64_t kMaxImageEntries = 5'000'000;
inline constexpr std::size_t kMaxImagePath = 4095;
inline constexpr std::size_t kMaxDocumentBytes = 4 << 20;
inline constexpr std::size_t kMaxManifests = 256;
inline constexpr std::size_t kMaxImportedLayers = kMaxLayers - 2;  ///< The fittings take two.

/// Follows one import or pull. It reports progress, notices an interruption, and keeps the totals
/// within the limits.
class Intake {
 public:
  explicit Intake(const ImageProgress& progress) : progress_(progress) {}

  /// Reports the next step, which reads `total` bytes. That is 0 if it is not known.
  void begin(std::string step, std::uint64_t total = 0);

  /// Says that the step has read `bytes` more. It fails once the work has been interrupted.
  Result<> advance(std::uint64_t bytes = 0);

  /// These count what is unpacked, and also fail after an interruption.
  Result<> count_bytes(std::uint64_t bytes);
  Result<> count_entry();

  /// Fails if `bytes` more would be too many.
  [[nodiscard]] Result<> check_room(std::uint64_t bytes) const;

  /// For when what has been counted was only the wrapping of an image.
  void reset_totals() { bytes_ = entries_ = 0; }

 private:
  const ImageProgress& progress_;
  std::string step_;
  std::uint64_t total_ = 0;
  std::uint64_t done_ = 0;
  sys::Instant next_report_ = sys::kNever;
  sys::Instant next_question_;
  std::uint64_t bytes_ = 0;
  std::uint64_t entries_ = 0;
};

/// The error for an image that is damaged, or is not one that hutch can use.
inline sys::Failure bad_image(std::string why, std::string hint = {}) {
  return sys::fail(ErrorCode::InvalidArchive, std::move(why), std::move(hint));
}

}  // namespace hutch::images
