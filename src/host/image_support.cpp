#include "host/image_support.hpp"

#include <unistd.h>

#include "base/sys/child.hpp"
#include "session/home.hpp"
#include "storage/images/draft.hpp"

namespace hutch::host {
namespace {

constexpr const char* kStartAfresh =
    "A home keeps its method until you delete all its images and run `hutch session gc`.";

std::string describe_method(const images::Method& method) {
  std::string text =
      method.ids.has_range
          ? "a range of 65536 IDs"
          : "a single ID, so chown and setuid only pretend to work, --user takes "
            "only root, and servers that refuse root, such as PostgreSQL, do not start";
  if (!method.mounts_as_root) text += "; renaming one of an image's own directories gives EXDEV";
  return text + ".";
}

std::string how_to_get_a_range() {
  if (geteuid() == 0) return "For a range, run hutch outside this user namespace.";
  if (!sys::find_tool("newuidmap") || !sys::find_tool("newgidmap")) {
    return "For a range, install newuidmap (the package uidmap, or shadow-utils), and have 65536 "
           "IDs in /etc/subuid and /etc/subgid.";
  }
  return "For a range, have root give you 65536 IDs in /etc/subuid and /etc/subgid (`usermod "
         "--add-subuids` and `--add-subgids`), and do not run hutch under no_new_privs, which "
         "stops newuidmap.";
}

Result<std::string> describe_home(Host host) {
  host.home = TRY(session::Home::open(host)).path();
  TRY(images::check_can_hold_layers(TRY(sys::Dir::open(host.home))));
  images::Store store(host);
  const bool is_settled = !TRY(store.layers()).empty();
  const images::Method method = TRY(is_settled ? store.method() : images::Method::choose(host));
  if (const Result<> entered =
          is_settled ? store.with_rights([] { return Result<>(); }) : Result<>();
      !entered) {
    return sys::fail(ErrorCode::HostNotReady, entered.error().message,
                     "Restore the IDs that you had in /etc/subuid and /etc/subgid, or use another "
                     "HUTCH_HOME.");
  }
  const std::string text = describe_method(method);
  if (method.ids.has_range) return text;
  if (!is_settled) return text + " " + how_to_get_a_range();
  const Result<images::Method> best = images::Method::choose(host);
  return text + " " +
         (best && best->ids.has_range ? "A range is available now." : how_to_get_a_range()) + " " +
         kStartAfresh;
}

}  // namespace

std::string describe_image_support(Host host) {
  const Result<std::string> found = describe_home(std::move(host));
  if (!found) {
    const Error& error = found.error();
    return "cannot be used: " + error.message + (error.hint.empty() ? "" : ". " + error.hint);
  }
  return *found + (sys::find_tool("skopeo") ? " skopeo is there for `hutch image pull`."
                                            : " `hutch image pull` needs skopeo; install it.");
}

}  // namespace hutch::host
