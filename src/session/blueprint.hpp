#pragma once

#include "isolation/machine.hpp"
#include "session/guards.hpp"
#include "session/store.hpp"

namespace hutch::session {

/// What the session's sandbox is to be made from.
Result<isolation::Blueprint> draw_blueprint(Store& store, const disk::Volume& volume,
                                            const Lender& lend);

/// `root` must outlive the sandbox.
void add_root(isolation::Blueprint& blueprint, const rootfs::Prepared& root);

}  // namespace hutch::session
