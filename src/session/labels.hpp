#pragma once

#include "base/sys/dir.hpp"
#include "hutch/session.hpp"

/// The file `labels` in a session's directory. A session with no labels need not have it.
namespace hutch::session {

class Store;

inline constexpr const char* kLabelsFile = "labels";

inline constexpr std::size_t kMostLabels = 256;
inline constexpr std::size_t kLongestLabelKey = 1 << 10;
inline constexpr std::size_t kMostLabelBytes = 512 << 10;  ///< All keys and values together.

/// Refuses labels that are not UTF-8, or are beyond those limits.
Result<> check_labels(const Labels& labels);

/// A damaged file counts as no labels, so that its session can still be listed and used.
Result<Labels> read_labels(const Store& store);

Result<> write_labels(const sys::Dir& session, const Labels& labels);

}  // namespace hutch::session
