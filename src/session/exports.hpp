#pragma once

#include "session/store.hpp"
#include "storage/archive/tar.hpp"

/// The parts of an export and an import, for moving a whole session too.
namespace hutch::session {

/// `root` is that of the session's volume, or of one of its snapshots.
Result<> pack_parts(const Store& store, const sys::Dir& root, int archive,
                    const tree::Bounds& bounds);

/// `policy` names the image that the archive must be of, if any.
Result<> unpack_parts(const Host& host, const Policy& policy, archive::Incoming& incoming,
                      const sys::Dir& root, sys::Owner user);

Result<Session> import_session(const Host& host, const std::string& id, int archive,
                               const Policy& policy, const Store::Furnisher& furnish);

}  // namespace hutch::session
