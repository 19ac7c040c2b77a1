#pragma once

#include "storage/images/record.hpp"

namespace hutch::images {

/// Does `work` on a thread of its own, and passes its progress on from the calling thread. Inside
/// `Store::with_rights` a thread takes no signals, and must not call a caller's functions.
Result<Record> with_progress(const ImageProgress& progress,
                             const std::function<Result<Record>(const ImageProgress&)>& work);

}  // namespace hutch::images
