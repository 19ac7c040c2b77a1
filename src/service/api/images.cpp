// The operations on images and templates. None imports or pulls one, because a client could then
// make the server read its own files or contact any host.

#include "service/api/handlers.hpp"

namespace hutch::api {

Result<Answer> commit_session(const Call& call) {
  return Answer{json::view(TRY(call.session.commit(json::text(call.arguments, "name"))))};
}

Capped<Answer> list_images(const RegistryCall& call) {
  const std::vector<ImageInfo> images = TRY(Images::list(call.registry.host()));
  return Answer{json::view(json::ImageList{images})};
}

Capped<Answer> show_image(const RegistryCall& call) {
  return Answer{
      json::view(TRY(Images::show(call.registry.host(), json::text(call.arguments, "name"))))};
}

Capped<Answer> delete_image(const RegistryCall& call) {
  const std::string name = json::text(call.arguments, "name");
  if (!name.empty() && name == TRY(call.registry.narrowed("")).filesystem.image) {
    return sys::fail(ErrorCode::PolicyConflict, "the server's own policy names that image",
                     "Start the server with another policy first.");
  }
  TRY(Images::remove(call.registry.host(), name));
  return Answer();
}

}  // namespace hutch::api
