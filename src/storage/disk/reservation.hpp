#pragma once

#include "base/sys/fd.hpp"

/// Space on the host's disk for a sparse image. The filesystem in an image accepts a write long
/// before it stores it, and loses it if the host has no room by then.
namespace hutch::disk {

/// Allocates all of the image, if the host can easily spare the space and its filesystem then
/// guarantees that writes succeed. Says whether it did. Nothing may be writing to the image.
bool reserve(const sys::Fd& image);

bool is_allocated(const struct stat& image);

/// Gives back the space that was reserved and never written. Nothing may be writing to the image.
void release_unwritten(const sys::Fd& image);

}  // namespace hutch::disk
