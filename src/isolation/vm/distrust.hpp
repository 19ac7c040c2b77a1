#pragma once

#include "isolation/channel/messages.hpp"

/// Checks on what a guest says, before the rest of hutch relies on its form. A guest can still lie
/// about its own commands and files.
namespace hutch::isolation::vm {

/// Whether an agent of hutch's could have sent it.
bool is_well_formed(const Progress& progress);
bool is_well_formed(const FileAnswer& answer, FileCall::Kind call);

/// With a known code, and text that is short and printable. It cannot pass for `stopped()`.
Error made_safe(const Error& error);

}  // namespace hutch::isolation::vm
