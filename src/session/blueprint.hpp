#pragma once

#include "isolation/namespaces/plan.hpp"
#include "session/store.hpp"

namespace hutch::session {

/// What the session's sandbox is to be made from.
Result<sandbox::Blueprint> draw_blueprint(Store& store, const disk::Volume& volume);

/// `root` must outlive the sandbox.
void add_root(sandbox::Blueprint& blueprint, const rootfs::Prepared& root);

}  // namespace hutch::session
