// The operations on images and templates. None imports or pulls one, because a client could then
// make the server read its own files or contact any host.

#include "service/api/handlers.hpp"

namespace hutch::api {
namespace {

Result<std::string> named_image(const RegistryCall& call) {
  return registry::find_image(call.registry.host(), *call.caller.tenant,
                              json::text(call.arguments, "name"));
}

}  // namespace

Result<Answer> commit_session(const Call& call) {
  const std::string name = json::text(call.arguments, "name") + call.image_suffix;
  return Answer{json::view(TRY(call.session.commit(name)))};
}

Capped<Answer> list_images(const RegistryCall& call) {
  std::vector<ImageInfo> images = TRY(Images::list(call.registry.host()));
  std::erase_if(images, [&](const ImageInfo& image) {
    return !call.caller.tenant->may_use_image(image.name);
  });
  return Answer{json::view(json::ImageList{images})};
}

Capped<Answer> show_image(const RegistryCall& call) {
  return Answer{json::view(TRY(Images::show(call.registry.host(), TRY(named_image(call)))))};
}

Capped<Answer> delete_image(const RegistryCall& call) {
  const std::string name = TRY(named_image(call));
  if (!call.caller.tenant->owns(name))
    return sys::fail(ErrorCode::PermissionDenied, "a tenant can delete only its own templates");
  const auto directory = call.registry.directory();
  for (const auto& [tenant_name, tenant] : directory->tenants()) {
    if (name.empty() || name != tenant->ceiling.filesystem.image) continue;
    return sys::fail(ErrorCode::PolicyConflict, "the server's own policy names that image",
                     "Give the server and its tenants other policies first.");
  }
  TRY(Images::remove(call.registry.host(), name));
  call.registry.note_freed(name);
  return Answer();
}

}  // namespace hutch::api
