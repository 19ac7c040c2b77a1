#pragma once

#include "base/tree/layering.hpp"
#include "storage/images/intake.hpp"

namespace hutch::images {

/// Copies the tree `source` into the empty directory `root`, and gives a digest of it as the
/// layer's ID. The user and the group that own `source` itself become the image's root.
Result<std::string> copy_into_layer(const sys::Dir& source, const sys::Dir& root,
                                    const tree::Layering& layering, Intake& intake);

}  // namespace hutch::images
