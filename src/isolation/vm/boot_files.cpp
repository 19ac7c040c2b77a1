#include "isolation/vm/boot_files.hpp"

#include <fcntl.h>

#include <set>

#include "base/sys/lock.hpp"
#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"
#include "isolation/channel/messages.hpp"
#include "isolation/host.hpp"
#include "storage/images/stream.hpp"

namespace hutch::isolation::vm {
namespace {

using namespace std::string_view_literals;

constexpr const char* kFormat = "1";
constexpr std::size_t kLargestBootFile = 512 << 20;
constexpr std::array kNeededModules{"virtio_mmio", "virtio_console", "virtio_balloon",
                                    "9pnet_virtio", "9p"};

/// What is not compressed, or not in a way that is known here, comes back as it is.
Result<std::string> unpacked(std::string_view bytes) {
  const images::Stream stream = TRY(images::decompress(
      [&]() -> Result<std::string_view> { return std::exchange(bytes, std::string_view()); }));
  std::string whole;
  for (std::string_view piece = TRY(stream()); !piece.empty(); piece = TRY(stream())) {
    if (whole.append(piece).size() > kLargestBootFile) return sys::fail_errno("unpack", {}, EFBIG);
  }
  return whole;
}

/// Unpacking takes longer than the rest of a boot. QEMU can start an unpacked kernel only if it
/// has the note that gives its PVH entry point.
Result<std::string> quickest_form_of(const Kernel& kernel) {
  std::string image = TRY(sys::read_file(kernel.image, kLargestBootFile));
  std::string program = unpacked(payload_of(image)).value_or("");
  const bool can_start =
      program.starts_with("\177ELF") && program.find("\x12\0\0\0Xen\0"sv) != std::string::npos;
  return can_start ? std::move(program) : std::move(image);
}

class Initramfs {
 public:
  explicit Initramfs(const Kernel& kernel) : kernel_(kernel) {}

  Result<> open(const sys::Fd& file) {
    TRY(check(archive_write_set_format_cpio_newc(writer_.get())));
    TRY(check(archive_write_open_fd(writer_.get(), file.get())));
    return add(kModules + 1, {}, AE_IFDIR);
  }

  Result<> add(const std::string& name, std::string_view content, unsigned type = AE_IFREG) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), type | 0755);
    archive_entry_set_nlink(entry.get(), 1);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(content.size()));
    TRY(check(archive_write_header(writer_.get(), entry.get())));
    return check(archive_write_data(writer_.get(), content.data(), content.size()));
  }

  /// Its dependencies come first. They are read from the module, because an unpacked package has no
  /// modules.dep.
  // NOLINTNEXTLINE(misc-no-recursion): each module is visited once
  Result<> add_module(std::string_view name) {
    const std::string path = TRY(find_module(kernel_, name));
    if (path.empty() || !seen_.insert(path).second) return {};
    const std::string module = TRY(unpacked(TRY(sys::read_file(path, kLargestBootFile))));
    constexpr std::string_view kField = "depends=";
    if (const std::size_t found = module.find(kField); found != std::string::npos) {
      for (const std::string_view other : sys::split(module.c_str() + found + kField.size(), ","))
        TRY(add_module(other));
    }
    return add(kModules + 1 + ("/" + std::to_string(next_number_++) + "-" + std::string(name)),
               module);
  }

  Result<> close() { return check(archive_write_close(writer_.get())); }

 private:
  [[nodiscard]] Result<> check(la_ssize_t status) const {
    if (status >= 0) return {};
    return sys::fail(ErrorCode::SystemError,
                     "cannot write a guest's initramfs: " + archive::reason(writer_));
  }

  const Kernel& kernel_;
  archive::Handle writer_{archive_write_new(), archive_write_free};
  std::set<std::string> seen_;
  int next_number_ = 100;
};

/// Pairs of a name in the initramfs and a program on the host.
using Programs = std::vector<std::pair<std::string, std::string>>;

Result<> write_boot_files(const sys::Dir& dir, const Kernel& kernel, const Programs& programs) {
  const sys::Fd image = TRY(dir.open_file(kKernelFile, O_WRONLY | O_CREAT));
  TRY(sys::write_all(image.get(), TRY(quickest_form_of(kernel)), dir.path_of(kKernelFile)));
  const sys::Fd archive = TRY(dir.open_file(kInitramfsFile, O_WRONLY | O_CREAT));
  Initramfs initramfs(kernel);
  TRY(initramfs.open(archive));
  for (const auto& [name, path] : programs)
    TRY(initramfs.add(name, TRY(sys::read_file(path, kLargestBootFile))));
  for (const char* name : kNeededModules) TRY(initramfs.add_module(name));
  TRY(initramfs.close());
  // The monitor may run as another user.
  for (const sys::Fd* file : {&image, &archive, &dir.fd()}) {
    TRY(sys::check(fchmod(file->get(), file == &dir.fd() ? 0755 : 0644), "open up", dir.path()));
    TRY(sys::check(fsync(file->get()), "write", dir.path()));
  }
  return {};
}

Result<std::string> name_for(const Kernel& kernel, const Programs& programs) {
  std::string facts;
  std::vector<std::string> paths{kernel.image, kernel.modules + "/modules.order"};
  for (const auto& [name, path] : programs) paths.push_back(path);
  for (const std::string& path : paths) {
    struct stat status {};
    TRY(sys::check(stat(path.c_str(), &status), "examine", path));
    facts += path + wire::encode(
                        std::vector{status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec});
  }
  return kFormat + ("-" + std::to_string(std::hash<std::string>()(facts)));
}

/// A guest that has started needs them no more.
Result<> remove_unused(const sys::Dir& cache) {
  constexpr std::time_t kDay = 86'400;
  for (const sys::Dir::Entry& entry : TRY(cache.entries())) {
    if (TRY(cache.status(entry.name)).st_mtime < std::time(nullptr) - kDay)
      TRY(tree::remove(cache, entry.name));
  }
  return {};
}

}  // namespace

Result<std::string> prepare_boot_files(const Host& host, const Kernel& kernel) {
  Programs programs;
  programs.emplace_back("init", TRY(helper_program(host, "hutch-agent")));
  programs.emplace_back("hutch-init", TRY(helper_program(host, "hutch-init")));
  const std::string name = TRY(name_for(kernel, programs));
  const sys::Dir home = TRY(sys::Dir::open(host.home));
  TRY(home.make_dir_if_missing("vm"));
  const sys::Dir cache = TRY(sys::Dir::open(TRY(sys::real_path(home.path_of("vm")))));

  const auto lock = TRY(sys::FileLock::take_in_time(cache.fd(), LOCK_EX, cache.path()));
  const int dir = cache.fd().get();
  // Its time is that of its last use.
  if (utimensat(dir, name.c_str(), nullptr, 0) == 0) return cache.path_of(name);
  TRY(remove_unused(cache));
  constexpr const char* kDraft = "draft";
  TRY(tree::remove(cache, kDraft));
  TRY(write_boot_files(TRY(cache.make_and_open_dir(kDraft)), kernel, programs));
  TRY(sys::check(renameat(dir, kDraft, dir, name.c_str()), "create", cache.path_of(name)));
  return cache.path_of(name);
}

}  // namespace hutch::isolation::vm
