#pragma once

#include "storage/images/store.hpp"

/// Bringing images into a store. See `hutch::Images`.
namespace hutch::images {

Result<Record> import_image(Store& store, const std::string& name,
                            const std::filesystem::path& source, const ImageProgress& progress);

Result<Record> pull_image(Store& store, const std::string& reference, const std::string& name,
                          const ImageProgress& progress);

}  // namespace hutch::images
