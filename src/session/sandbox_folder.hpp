#pragma once

#include "base/tree/folder.hpp"
#include "isolation/guest.hpp"

/// Folders in a running sandbox. Each entry is reached by its path, like a single file, so no
/// symlink or race can lead out of the sandbox.
namespace hutch::session {

/// Everything beneath `top`, named by its path from there, with each directory before what is in
/// it. A directory that cannot be read is listed with nothing in it.
Result<std::vector<FileInfo>> list_beneath(const isolation::Files& files, const std::string& top);

/// Lists the folder at once, so that most errors come before any of it has been sent. Special files
/// and what the policy hides are left out. `files` has to outlive the result.
Result<tree::Folder> sandbox_folder(const isolation::Files& files, const std::string& top,
                                    const Policy& policy);

/// Adds a folder's items to `top`. Each file is replaced whole. It adds their bytes to `total`.
Result<> write_into_sandbox(const isolation::Files& files, const std::string& top,
                            const tree::Folder& folder, const Limits& limits,
                            const isolation::SizeCheck& fits, std::uint64_t& total);

}  // namespace hutch::session
