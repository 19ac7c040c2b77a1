#pragma once

#include "hutch/image.hpp"

/// What verify sees of an image and its sessions from the host.
namespace hutch::host {

/// A number that changes if any file in the image's layers does.
Result<std::size_t> fingerprint_layers(const Host& host, const ImageInfo& image);

/// The path of a set-id file in the image's layers or beneath `session`, or nothing. It is an error
/// if it does not come across a file named `canary`, since it has then looked in the wrong place.
Result<std::string> find_set_id_file(const Host& host, const ImageInfo& image,
                                     const std::string& session, const std::string& canary);

}  // namespace hutch::host
