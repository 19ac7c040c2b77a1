#pragma once

#include <string>
#include <vector>

namespace hutch::sys {

/// The names of the kernel features that hutch needs and that are missing here. A kernel's version
/// does not tell, because distributions add features to old versions, and because a seccomp filter
/// around hutch can hide them. Each test is one system call that changes nothing.
std::vector<std::string> missing_features();

}  // namespace hutch::sys
