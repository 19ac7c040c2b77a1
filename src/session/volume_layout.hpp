#pragma once

#include <array>
#include <functional>

#include "storage/disk/volume.hpp"

/// The directories in a session's volume, and who owns them. `own_workspace` is the caller's own
/// directory that stands in for the volume's workspace, or is empty if there is none.
namespace hutch::session {

/// The directories at the top of a volume.
inline constexpr std::array<const char*, 4> kParts{"home", "tmp", "uploads", "workspace"};

/// On an image or a template, these take their place. The first is the overlay's upper directory.
/// Its work directory lies beside them, and is never copied.
inline constexpr const char* kUpper = "root";
inline constexpr const char* kOverlayWork = "work";
inline constexpr std::array<const char*, 2> kLayeredParts{kUpper, "uploads"};

/// Puts files in a new volume.
using Filler = std::function<Result<>(const sys::Dir& root, sys::Owner user)>;

/// Makes the directories that a new volume still lacks. `was_filled` says that it has files.
Result<> lay_out_volume(const sys::Dir& root, sys::Owner user, const std::string& own_workspace,
                        bool was_filled);

/// The same for a session on an image or a template.
Result<> lay_out_layered_volume(const sys::Dir& root, sys::Owner user,
                                const std::string& own_workspace);

/// The volume's uploads. With the caller's own workspace, they start as a copy of that one's.
Result<sys::Dir> open_uploads(const disk::Volume& volume, sys::Owner user,
                              const std::string& own_workspace);

/// Makes `user` the owner of everything in the volume.
Result<> give_volume_to(const disk::Volume& volume, sys::Owner user);

/// Under the coding profile, a project's own `uploads` stays writable. So it is an error to put
/// uploads there.
Result<> check_room_for_uploads(const std::string& own_workspace);

}  // namespace hutch::session
