#include <fcntl.h>
#include <sys/file.h>

#include <cstring>

#include "base/sys/text.hpp"
#include "base/sys/timed_lock.hpp"
#include "service/api/handlers.hpp"

namespace hutch::api {
namespace {

constexpr std::size_t kMaxEdited = 8 << 20;
constexpr std::size_t kMaxListedForModels = 500;

std::string with_windows_line_ends(std::string_view text) {
  std::string changed;
  for (const char letter : text) {
    if (letter == '\n') changed += '\r';
    changed += letter;
  }
  return changed;
}

/// Like `text.find`, which takes quadratic time on repetitive text. memmem does not.
std::size_t find_passage(std::string_view text, std::string_view passage, std::size_t from) {
  const void* found =
      memmem(text.data() + from, text.size() - from, passage.data(), passage.size());
  return found == nullptr ? std::string::npos : static_cast<const char*>(found) - text.data();
}

Result<std::vector<FileInfo>> files_to_list(const Call& call) {
  const std::string path = TRY(bytes_argument(call, "path"));
  if (const std::uint64_t depth = json::count(call.arguments, "depth"); depth > 0)
    return call.session.examine_files(path, std::min<std::uint64_t>(depth, UINT32_MAX));
  return is_set(call, "recursive") ? call.session.list_tree(path) : call.session.list_files(path);
}

}  // namespace

Result<sys::Fd> take_turn(const Call& call, const std::string& kind) {
  const std::string path = call.session.directory() / (kind + ".lock");
  Result<sys::Fd> lock = sys::Fd::open(path, O_RDWR | O_CREAT);
  // If the session has been deleted, this says so.
  if (!lock) TRY(call.session.policy());
  if (!lock) return lock;
  TRY(sys::lock_in_time(*lock, LOCK_EX, path, [&] {
    return is_cancelled(call) ? Result<>(sys::fail_errno("wait", {}, ECANCELED)) : Result<>();
  }));
  return lock;
}

Result<Answer> edit_file(const Call& call) {
  // Models send edits to one file side by side.
  const sys::Fd turn = TRY(take_turn(call, "edits"));
  std::string content = TRY(read_part(call, 0, kMaxEdited + 1));
  if (content.size() > kMaxEdited)
    return sys::fail(ErrorCode::TooLarge, "the file is larger than 8MiB",
                     "Edit it with a command.");
  std::string old_text = json::text(call.arguments, "old_text");
  std::string new_text = json::text(call.arguments, "new_text");
  // A model writes "\n" for the line ends of a file that was saved on Windows.
  if (content.find("\r\n") != std::string::npos &&
      (old_text + new_text).find('\r') == std::string::npos) {
    old_text = with_windows_line_ends(old_text);
    new_text = with_windows_line_ends(new_text);
  }
  const std::size_t at = old_text.empty() ? std::string::npos : find_passage(content, old_text, 0);
  if (at == std::string::npos)
    return sys::fail(ErrorCode::InvalidArgument, "old_text is not in the file");
  if (find_passage(content, old_text, at + 1) != std::string::npos) {
    return sys::fail(ErrorCode::InvalidArgument, "old_text is in the file more than once",
                     "Give more of what is around it.");
  }
  return done(call.session.write_file(json::text(call.arguments, "path"),
                                      source_of(content.replace(at, old_text.size(), new_text))));
}

Result<Answer> store_file(const Call& call) {
  const std::string path = json::text(call.arguments, "path");
  const std::string given = json::text(call.arguments, "attributes");
  if (given.empty() && is_set(call, "executable"))
    return done(call.session.write_program(path, call.input));
  if (given.empty()) return done(call.session.write_file(path, call.input));
  const Json object = TRY(json::parse(given));
  if (is_set(call, "executable") || !object.is_object() ||
      !std::all_of(object.begin(), object.end(), std::mem_fn(&Json::is_string))) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "'attributes' takes an object of strings, and does not go with 'executable'");
  }
  return done(call.session.write_file_with(path, call.input, object.get<FileAttributes>()));
}

Result<Answer> list_files(const Call& call) {
  std::vector<FileInfo> files = TRY(files_to_list(call));
  if (files.size() > call.max_listed) {
    return sys::fail(ErrorCode::TooLarge,
                     "the directory has more than " + std::to_string(call.max_listed) + " entries",
                     "List it with a command.");
  }
  Answer answer{json::view(json::Files{files})};
  answer.text = [files = std::move(files)] {
    std::string text;
    for (const FileInfo& file :
         std::span(files).first(std::min(files.size(), kMaxListedForModels))) {
      text += sys::printable(file.name) + (file.type == FileInfo::Type::Directory
                                               ? "/\n"
                                               : " (" + std::to_string(file.size) + " bytes)\n");
    }
    return text + "[" + std::to_string(files.size()) + " in all]";
  };
  return answer;
}

}  // namespace hutch::api
