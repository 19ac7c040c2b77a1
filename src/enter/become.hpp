#pragma once

#include "base/sys/accounts.hpp"

namespace hutch::enter {

/// From the image's /etc/passwd and /etc/group, which need not exist.
Result<sys::Account> find_account(std::string_view wanted);

Result<> become(const sys::Account& account);

/// Searches PATH. It returns only if that fails, with the status that a shell would give.
int run(std::string_view speaker, const std::string& program, const std::vector<std::string>& argv);

/// Writes "SPEAKER: MESSAGE" to standard error, and gives `status`.
int complain(std::string_view speaker, const std::string& message, int status);

}  // namespace hutch::enter
