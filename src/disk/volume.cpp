#include "disk/volume.hpp"

#include <unistd.h>

#include <filesystem>

namespace hutch::disk {

class Store {};

namespace {

sys::Failure no_method() {
  return sys::fail(ErrorCode::HostNotReady, "limits.disk cannot be enforced", "unset limits.disk");
}

}  // namespace

std::string_view to_string(Method method) {
  switch (method) {
    case Method::ProjectQuota: return "project_quota";
    case Method::LoopImage: return "loop_image";
    case Method::Prepared: return "prepared";
    case Method::Watchdog: return "watchdog";
    case Method::None: break;
  }
  return "none";
}

Volume::Volume(sys::Dir dir, Method method, std::unique_ptr<Store> store)
    : dir_(std::move(dir)), method_(method), store_(std::move(store)) {}
Volume::Volume(Volume&&) noexcept = default;
Volume& Volume::operator=(Volume&&) noexcept = default;
Volume::~Volume() = default;

Result<Volume> Volume::create(const sys::Dir&, const sys::Dir& parent, const std::string& name,
                              const Limits& limits) {
  if (limits.disk) return no_method();
  return Volume(TRY(parent.make_and_open_dir(name)), Method::None, nullptr);
}

Result<Volume> Volume::open(const sys::Dir&, const sys::Dir& parent, const std::string& name) {
  return Volume(TRY(parent.open_dir(name)), Method::None, nullptr);
}

Result<> Volume::destroy(const sys::Dir&, const sys::Dir& parent, const std::string& name) {
  std::error_code problem;
  std::filesystem::remove_all(parent.fd().proc_path() + "/" + name, problem);
  if (problem) return sys::fail_errno("remove", parent.path_of(name), problem.value());
  return {};
}

const sys::Dir& Volume::root() const { return dir_; }

std::string Volume::path() const {
  std::error_code problem;
  const auto path = std::filesystem::read_symlink(dir_.fd().proc_path(), problem);
  return problem ? dir_.path() : path.string();
}

Result<sys::Fd> Volume::mount() const { return sys::Fd(); }
Result<Space> Volume::used() const { return sys::fail_errno("measure", dir_.path(), ENOSYS); }
Result<bool> Volume::is_full() const { return false; }
Result<> Volume::check_fits() const { return {}; }

Result<> Volume::resize(const Limits& limits) {
  if (limits.disk) return no_method();
  return {};
}

Result<> Volume::sync() const { return sys::check(syncfs(dir_.fd().get()), "write", dir_.path()); }

Result<Method> available_method(const sys::Dir&) { return no_method(); }
Result<> sweep(const sys::Dir&) { return {}; }

}  // namespace hutch::disk
