#pragma once

#include "isolation/channel/messages.hpp"
#include "isolation/guest.hpp"

namespace hutch::isolation::vm {

/// Carries out one call for the host, which is at the other end of `client`. It blocks.
void serve_file_call(const Files& files, const FileCall& call, const sys::Socket& client);

}  // namespace hutch::isolation::vm
