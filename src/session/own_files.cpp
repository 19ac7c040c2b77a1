#include "session/own_files.hpp"

#include "policy/units.hpp"
#include "session/size_check.hpp"

namespace hutch::session {

Result<std::string> read_own_file(const isolation::Files& files, const std::string& path,
                                  std::size_t limit) {
  std::string content;
  TRY(files.read(path, [&](std::string_view bytes) -> Result<> {
    if (content.append(bytes).size() <= limit) return {};
    return sys::fail(ErrorCode::TooLarge, path + " is larger than " + policy::format_size(limit));
  }));
  return content;
}

Result<> write_own_file(Store& store, const isolation::Files& files, const std::string& path,
                        std::string_view content) {
  TRY(files.write(path, source_of(content), TRY(size_check_of(store)), {}));
  return {};
}

std::string next_in(const isolation::Files& files, const std::string& dir, std::size_t kept) {
  // They are in order of name, which is the order of age.
  const std::vector<FileInfo> older = files.list(dir).value_or(std::vector<FileInfo>());
  for (std::size_t index = 0; index + kept < older.size(); ++index)
    (void)files.remove(dir + "/" + older[index].name);
  return dir + "/" + std::to_string(std::chrono::system_clock::now().time_since_epoch().count());
}

}  // namespace hutch::session
