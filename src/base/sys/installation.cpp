#include "base/sys/installation.hpp"

#include <link.h>
#include <unistd.h>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"

namespace hutch::sys {
namespace {

bool has_program(const std::string& dir, const char* name) {
  return access((dir + "/" + name).c_str(), X_OK) == 0;
}

/// The shared library that this code is part of. It is empty if the code is in the program itself.
std::string own_library() {
  const char* path = "";
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
        const auto code = reinterpret_cast<ElfW(Addr)>(&own_library) - object->dlpi_addr;
        for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || code - segment.p_vaddr >= segment.p_memsz) continue;
          *static_cast<const char**>(found) = object->dlpi_name;
          return 1;
        }
        return 0;
      },
      static_cast<void*>(&path));
  return path;
}

/// The Python package keeps the programs in `bin`, beside its extension module.
std::optional<std::string> packaged_programs() {
  const std::string library = own_library();
  if (library.empty()) return std::nullopt;
  const Result<std::string> dir = real_path(parent_of(library) + "/bin");
  if (dir && has_program(*dir, "hutch-init")) return *dir;
  return std::nullopt;
}

std::string installed_programs() {
  const std::string own = parent_of(read_link("/proc/self/exe").value_or("/"));
  for (const char* relative : {"", "/../libexec/hutch", "/../bin"}) {
    if (has_program(own + relative, "hutch-init")) return normalise(own + relative);
  }
  for (const char* dir : {HUTCH_INSTALLED_HELPERS, "/usr/libexec/hutch"}) {
    if (access(dir, X_OK) == 0) return dir;
  }
  return own;
}

}  // namespace

std::string helpers_directory() {
  if (std::optional<std::string> packaged = packaged_programs()) return *std::move(packaged);
  const std::string chosen = own_variable("HUTCH_HELPERS");
  return chosen.empty() ? installed_programs() : chosen;
}

std::string setup_command(const std::vector<std::string>& arguments) {
  const std::string named = helpers_directory();
  const std::string helpers = real_path(named).value_or(named);
  std::vector<std::string> words{helpers + "/hutch"};
  // Setup has to find the same hutch-init, and sudo does not pass the variable on.
  if (!has_program(helpers, "hutch"))
    words = {"env", "HUTCH_HELPERS=" + helpers, installed_programs() + "/hutch"};
  words.emplace_back("setup");
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::string command = "`sudo";
  for (const std::string& word : words) command += " " + shell_word(word);
  return command + "`";
}

}  // namespace hutch::sys
