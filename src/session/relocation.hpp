#pragma once

#include "hutch/session.hpp"

/// Moving a kept session to another home. Its files travel as an export, and its history, which is
/// its snapshots, audit log, labels and time of creation, as a directory beside that.
namespace hutch::session {

/// Fills the empty `directory`. Nothing may use the session meanwhile.
Result<> save_history(const Host& host, const std::string& id, const std::string& directory);

/// The session appears whole or not at all. Its audit log goes on from the saved one.
Result<Session> import_with_history(const Host& host, const std::string& id, int archive,
                                    const Policy& policy, const std::string& directory);

/// Stops the session, and gives it another ID.
Result<> rename_session(const Host& host, const std::string& id, const std::string& new_id);

}  // namespace hutch::session
