// The operations that open a sandbox's web server to a browser.

#include "service/api/rows.hpp"

namespace hutch::api::rows {

// SEAM: the handlers are not written yet.
std::vector<Operation> for_previews() {
  const std::string path = "/v1/sessions/{id}/preview";
  const auto missing = +[](const RegistryCall&) -> Capped<Answer> {
    return sys::fail(ErrorCode::InvalidArgument, "SEAM: not written yet");
  };
  return {
      {.name = "open_preview",
       .description = "Make an unguessable address that leads to a web server in the sandbox.",
       .access = SessionToken,
       .effect = Changes,
       .route = {"POST", path, Body::Json},
       .parameters = {{"port", Count, "The server's port on the sandbox's loopback.", kRequired},
                      {"expires_in", Seconds, "In seconds; never unless given."}},
       .result = "Preview",
       .perform = missing},
      {.name = "close_preview",
       .description = "Close one of the session's addresses, or all of them.",
       .access = SessionToken,
       .effect = Changes,
       .route = {"DELETE", path, Body::None},
       .parameters = {{"preview_id", Text,
                       "The `id` that came with it; all of them unless given."}},
       .result = "Done",
       .perform = missing},
  };
}

}  // namespace hutch::api::rows
