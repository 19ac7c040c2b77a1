#pragma once

#include "base/tree/layering.hpp"
#include "storage/images/stream.hpp"

/// Layers as tars, plain or compressed. A layer's ID is the SHA-256 of the plain tar, which OCI
/// calls its diff_id.
namespace hutch::images {

/// Some builders leave out the blocks that end a tar. Without a digest to go by, though, only those
/// blocks show that a tar is whole.
enum class TarEnd { Optional, Required };

/// Unpacks into the empty directory `root`, and gives the layer's ID.
Result<std::string> unpack_layer(Stream stream, TarEnd end, const sys::Dir& root,
                                 const tree::Layering& layering, Intake& intake);

/// Gives the ID alone.
Result<std::string> identify_layer(Stream stream, Intake& intake);

}  // namespace hutch::images
