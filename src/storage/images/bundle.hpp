#pragma once

#include "storage/images/store.hpp"
#include "storage/images/stream.hpp"

namespace hutch::images {

/// The files that make up an image, by their paths in a directory or an archive. One that is not
/// there is `NotFound`. A symlink is followed only if it stays inside.
using Bundle = std::function<Result<Blob>(const std::string& path)>;

/// `dir` must outlast the result.
Bundle bundle_in_directory(Store& store, const sys::Dir& dir);

/// Reads the members of a plain tar where they lie. It is nothing for any other file, and for a tar
/// with too many members to be an image's archive. `file` must outlast the result.
std::optional<Bundle> bundle_in_tar(const sys::Fd& file);

}  // namespace hutch::images
