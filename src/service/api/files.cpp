#include <fcntl.h>
#include <sys/file.h>

#include <cstring>

#include "base/sys/text.hpp"
#include "base/sys/timed_lock.hpp"
#include "service/api/handlers.hpp"

namespace hutch::api {
namespace {

constexpr std::size_t kMaxText = 64 << 10;
constexpr std::size_t kMaxImage = 5 << 20;
constexpr std::size_t kMaxEdited = 8 << 20;
constexpr std::size_t kMaxListedForModels = 500;

/// At most `size` bytes from `offset` on.
Result<std::string> read_part(const Call& call, std::uint64_t offset, std::size_t size) {
  std::string part;
  const Result<> read = call.session.read_file(
      json::text(call.arguments, "path"), [&](std::string_view bytes) -> Result<> {
        if (offset > 0 && is_cancelled(call))
          return sys::fail_errno("read the file", {}, ECANCELED);
        const std::size_t skipped = std::min<std::uint64_t>(offset, bytes.size());
        offset -= skipped;
        part += bytes.substr(skipped, size - part.size());
        return part.size() < size ? Result<>() : sys::Failure(Error{});
      });
  if (part.size() < size) TRY(read);
  return part;
}

std::string image_type(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return "image/png";
  if (bytes.starts_with("\xff\xd8\xff")) return "image/jpeg";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
  return bytes.starts_with("RIFF") && bytes.find("WEBP") == 8 ? "image/webp" : "";
}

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

Result<Answer> read_file(const Call& call) {
  const std::uint64_t offset = json::count(call.arguments, "offset");
  std::string bytes = TRY(read_part(call, offset, offset == 0 ? kMaxImage + 1 : kMaxText + 1));
  if (const std::string type = offset == 0 ? image_type(bytes) : ""; !type.empty()) {
    if (bytes.size() > kMaxImage)
      return sys::fail(ErrorCode::TooLarge, "the image is larger than 5MiB",
                       "Scale it down first.");
    return Answer{
        json::view(json::Content{.size = bytes.size(), .image_type = type}), {}, {{type, bytes}}};
  }
  const bool has_more = bytes.size() > kMaxText;
  std::size_t end = std::min(bytes.size(), kMaxText);
  while (has_more && end + 3 > kMaxText && (bytes[end] & 0xc0) == 0x80) --end;
  bytes.resize(end);
  if (bytes.find('\0') != std::string::npos) {
    return sys::fail(ErrorCode::InvalidArgument, "that is neither text nor an image",
                     "Look at it with a command.");
  }
  json::Content content{.size = end, .text = bytes};
  if (has_more) {
    content.next_offset = offset + end;
    bytes += "\n[there is more; to read on, pass offset=" + std::to_string(offset + end) + "]";
  }
  return Answer{json::view(content), [bytes] { return bytes; }};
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

Result<Answer> list_files(const Call& call) {
  std::vector<FileInfo> files = TRY(call.session.list_files(TRY(bytes_argument(call, "path"))));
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
