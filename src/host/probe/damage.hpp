#pragma once

#include "host/probe/attempts.hpp"

/// Damage to a session's own view of its image. Each function works on the same few small files
/// beneath some directories, and follows no symlink and enters no other mount to find them.
namespace hutch::probe {

/// The arguments are verify's token, and the directories with a colon between them. Nothing is done
/// unless the upload `canary` holds that token, so these are harmless outside verify's sandbox.
///
/// `mark_files` adds a file and writes to the others only what they hold already.
void mark_files(Attempts& tried, Arguments arguments);
void destroy_files(Attempts& tried, Arguments arguments);

/// A line for each of the files, which changes if the file does.
std::string describe_files(std::string_view directories);

}  // namespace hutch::probe
