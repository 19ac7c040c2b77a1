#pragma once

#include <string>

namespace hutch::enter {

/// Reports the changes in a directory on standard output, until it is killed. It runs as a job, so
/// its watches count towards the sandbox's limits and not the server's.
///
/// Each record is a letter, a path from the directory, and a NUL. The letters are c (created),
/// w (written), d (deleted), r (renamed away) and m (its mode or owner changed). The first record
/// is
/// "+", once the watch is in place.
///
/// If it `is_polled`, it keeps the records until a line comes on standard input. It then gives all
/// of them up to that moment, and after them the record "." with that line.
int watch(const std::string& directory, bool is_recursive, bool is_polled);

}  // namespace hutch::enter
