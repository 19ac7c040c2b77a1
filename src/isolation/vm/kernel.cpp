#include "isolation/vm/kernel.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "base/sys/dir.hpp"
#include "base/sys/installation.hpp"
#include "base/sys/text.hpp"

namespace hutch::isolation::vm {
namespace {

// The offsets in a vmlinuz are those of the kernel's x86 boot protocol.
constexpr std::size_t kSector = 512;

template <class Number>
std::size_t number_at(std::string_view image, std::size_t offset) {
  Number number = 0;
  if (offset + sizeof number <= image.size()) std::memcpy(&number, &image[offset], sizeof number);
  return number;
}

std::string how_to_get_a_kernel() {
  return std::string("Install the distribution's generic kernel. Or unpack its packages into ") +
         kUnpackedKernels + ", with `apt-get download` and `dpkg-deb -x`. Or set vm.kernel.";
}

/// Such as "6.1.0-30-amd64".
Result<std::string> release_of(const std::string& path) {
  const Result<sys::Fd> file = sys::Fd::open(path, O_RDONLY | O_NONBLOCK);
  if (!file) {
    const bool is_closed = file.error().system_error == EACCES;
    return sys::fail(ErrorCode::HostNotReady, file.error().message,
                     is_closed ? "Run " + sys::setup_command({"--isolation", "vm"}) +
                                     ", which makes a copy that users can read."
                               : how_to_get_a_kernel());
  }
  std::string start(128 * kSector, '\0');
  start.resize(std::max<ssize_t>(pread(file->get(), start.data(), start.size(), 0), 0));
  const std::size_t version = kSector + number_at<std::uint16_t>(start, 0x20e);
  if (version >= start.size() || start.compare(0x202, 4, "HdrS") != 0) {
    return sys::fail(ErrorCode::HostNotReady, sys::quoted(path) + " is not an x86-64 kernel",
                     "Give vm.kernel the path of a vmlinuz.");
  }
  return start.substr(version, start.find_first_of({" /\0", 3}, version) - version);
}

Result<Kernel> examine_kernel(const std::string& path) {
  const std::string release = TRY(release_of(path));
  const std::string top = sys::parent_of(sys::parent_of(sys::real_path(path).value_or(path)));
  for (const std::string& prefix : {top, top + "/usr", std::string()}) {
    Kernel kernel{path, sys::normalise(prefix + "/lib/modules/" + release)};
    if (access((kernel.modules + "/modules.order").c_str(), R_OK) != 0) continue;
    TRY(find_module(kernel, "9p"));
    return kernel;
  }
  return sys::fail(
      ErrorCode::HostNotReady,
      "the modules of " + sys::quoted(path) + " are not in /lib/modules/" + sys::printable(release),
      "Install them, or put them in ../lib/modules, as seen from the kernel.");
}

/// The line of a list of modules that is for `name`, in which "-" and "_" are the same.
std::string line_for(const std::string& list, std::string_view name) {
  const auto plain = [](char letter) { return letter == '-' ? '_' : letter; };
  const std::string text = sys::read_file(list).value_or("");
  for (const std::string_view line : sys::split(text, "\n")) {
    const std::string_view file = line.substr(line.rfind('/') + 1);
    if (std::ranges::equal(file.substr(0, file.find('.')), name, {}, plain, plain))
      return std::string(line.substr(0, line.rfind(".ko")));
  }
  return {};
}

}  // namespace

Result<Kernel> find_kernel(const std::string& chosen) {
#ifndef __x86_64__
  return sys::fail(ErrorCode::HostNotReady, "virtual machines are supported only on x86-64");
#endif
  if (!chosen.empty()) return examine_kernel(chosen);
  std::vector<std::string> paths;
  for (const std::string& place : {std::string("/boot"), kUnpackedKernels + std::string("/boot")}) {
    const auto entries = sys::Dir::open(place).and_then(&sys::Dir::entries);
    for (const sys::Dir::Entry& entry : entries.value_or(std::vector<sys::Dir::Entry>())) {
      if (entry.name.starts_with("vmlinuz-")) paths.push_back(place + "/" + entry.name);
    }
  }
  std::ranges::stable_sort(paths, [](const std::string& one, const std::string& other) {
    return strverscmp(sys::name_of(one).c_str(), sys::name_of(other).c_str()) > 0;
  });
  std::optional<Error> of_newest;
  for (const std::string& path : paths) {
    Result<Kernel> kernel = examine_kernel(path);
    if (kernel) return kernel;
    if (!of_newest) of_newest = kernel.error();
  }
  return sys::Failure(of_newest.value_or(Error{
      ErrorCode::HostNotReady, "there is no kernel in /boot for a guest", how_to_get_a_kernel()}));
}

Result<std::string> find_module(const Kernel& kernel, std::string_view name) {
  const std::string line = line_for(kernel.modules + "/modules.order", name);
  if (line.empty() && !line_for(kernel.modules + "/modules.builtin", name).empty()) return "";
  for (const char* ending : {".ko", ".ko.xz", ".ko.zst", ".ko.gz"}) {
    std::string path = kernel.modules + "/" + line + ending;
    if (!line.empty() && access(path.c_str(), R_OK) == 0) return path;
  }
  return sys::fail(ErrorCode::HostNotReady,
                   "the kernel " + sys::quoted(kernel.image) + " lacks the module " +
                       sys::printable(name) + ", as those for clouds may",
                   how_to_get_a_kernel());
}

std::string_view payload_of(std::string_view image) {
  const std::size_t start = (number_at<std::uint8_t>(image, 0x1f1) + 1) * kSector +
                            number_at<std::uint32_t>(image, 0x248);
  const std::size_t size = number_at<std::uint32_t>(image, 0x24c);
  if (size < 4 || start + size > image.size()) return {};
  // It ends with the size of the whole kernel, which only gzip takes to be part of its format.
  const std::string_view payload = image.substr(start, size);
  return payload.starts_with("\x1f\x8b") ? payload : payload.substr(0, size - 4);
}

}  // namespace hutch::isolation::vm
