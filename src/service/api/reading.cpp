// Reading a file as text or as an image.

#include "base/sys/text.hpp"
#include "embedded/scale_image.hpp"
#include "isolation/paths.hpp"
#include "service/api/handlers.hpp"
#include "service/api/image_check.hpp"

namespace hutch::api {
namespace {

constexpr std::size_t kMaxText = 64 << 10;

/// The byte at which a line starts, where the first is 1.
Result<std::uint64_t> offset_of_line(const Call& call, std::uint64_t wanted) {
  std::uint64_t line = 1;
  std::uint64_t offset = 0;
  if (wanted <= line) return offset;
  const Result<> read = call.session.read_file(
      json::text(call.arguments, "path"), [&](std::string_view bytes) -> Result<> {
        if (is_cancelled(call)) return sys::fail_errno("read the file", {}, ECANCELED);
        for (std::size_t end = 0; line < wanted && (end = bytes.find('\n')) != std::string::npos;
             ++line) {
          offset += end + 1;
          bytes.remove_prefix(end + 1);
        }
        if (line < wanted) offset += bytes.size();
        return line < wanted ? Result<>() : sys::Failure(Error{});
      });
  if (line == wanted) return offset;
  TRY(read);
  return sys::fail(ErrorCode::InvalidArgument,
                   "start_line is past the end of the file, which has " + std::to_string(line - 1) +
                       " whole lines");
}

/// The size of the first `count` lines, if the text has that many whole ones.
std::optional<std::size_t> size_of_lines(std::string_view text, std::uint64_t count) {
  std::size_t size = 0;
  for (; count > 0; --count) {
    size = text.find('\n', size);
    if (size == std::string_view::npos) return std::nullopt;
    ++size;
  }
  return size;
}

/// Hostile bytes are decoded only inside the sandbox.
Result<std::string> scale_in_sandbox(const Call& call, const Error& problem) {
  std::string scaled;
  const std::string path = json::text(call.arguments, "path");
  const Setting setting = TRY(Setting::of(call.session));
  const std::string inside =
      TRY(isolation::inside_path(path, setting.start_directory, setting.home_directory));
  const RunResult result = TRY(call.session.run(
      {.argv = {"python3", "-c", std::string(embedded::kScaleImage[0].second), inside,
                std::to_string(kMaxImageSide), std::to_string(kMaxImageBytes)},
       .cwd = "/",
       .on_output = [&](Stream stream, std::string_view bytes) {
         if (stream == Stream::Stdout && scaled.size() <= kMaxImageBytes) scaled += bytes;
       }}));
  if (result.exit_code == 0 && check_image(scaled)) return scaled;
  const std::string why = render(RunResult{.out = result.err, .blocked = result.blocked}, 300);
  return sys::fail(problem.code,
                   sys::quoted(path) + " cannot be shown, because " + problem.message +
                       ", and converting it failed: " + std::string(sys::trim(why)),
                   "Make a PNG or a JPEG of at most 8,000 pixels a side and 3.75MiB.");
}

Result<Image> image_from(const Call& call, std::string bytes) {
  if (const Result<std::string> type = check_image(bytes); !type)
    bytes = TRY(scale_in_sandbox(call, type.error()));
  return Image{TRY(check_image(bytes)), std::move(bytes)};
}

}  // namespace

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

Result<Answer> view_image(const Call& call) {
  Image image = TRY(image_from(call, TRY(read_part(call, 0, kMaxImageBytes + 1))));
  return Answer{json::view(json::Picture{image.type, image.bytes}), {}, {std::move(image)}};
}

Result<Answer> read_file(const Call& call) {
  const bool by_lines =
      call.arguments.contains("start_line") || call.arguments.contains("end_line");
  const std::uint64_t first = std::max<std::uint64_t>(json::count(call.arguments, "start_line"), 1);
  const std::uint64_t last =
      call.arguments.contains("end_line") ? json::count(call.arguments, "end_line") : UINT64_MAX;
  if (by_lines && (json::count(call.arguments, "offset") > 0 || last < first)) {
    return sys::fail(ErrorCode::InvalidArgument, last < first
                                                     ? "end_line is before start_line"
                                                     : "give an offset or lines, not both");
  }
  const std::uint64_t offset =
      by_lines ? TRY(offset_of_line(call, first)) : json::count(call.arguments, "offset");
  std::string bytes = TRY(read_part(call, offset, offset == 0 ? kMaxImageBytes + 1 : kMaxText + 1));
  if (offset == 0 && !image_type(bytes).empty()) {
    Image image = TRY(image_from(call, std::move(bytes)));
    return Answer{json::view(json::Content{.size = image.bytes.size(), .image_type = image.type}),
                  {},
                  {std::move(image)}};
  }
  if (const auto size = size_of_lines(bytes, last - first + 1)) bytes.resize(*size);
  const bool has_more = bytes.size() > kMaxText;
  std::size_t end = std::min(bytes.size(), kMaxText);
  while (has_more && end + 3 > kMaxText && (bytes[end] & 0xc0) == 0x80) --end;
  const std::size_t whole_lines = std::string_view(bytes).substr(0, end).rfind('\n') + 1;
  const bool stops_at_a_line = has_more && by_lines && whole_lines > 0;
  bytes.resize(stops_at_a_line ? whole_lines : end);
  if (bytes.find('\0') != std::string::npos) {
    return sys::fail(ErrorCode::InvalidArgument, "that is neither text nor an image",
                     "Look at it with a command.");
  }
  json::Content content{.size = bytes.size(), .text = bytes};
  if (has_more) content.next_offset = offset + bytes.size();
  if (stops_at_a_line) content.next_line = first + std::ranges::count(bytes, '\n');
  if (has_more) {
    bytes += "\n[there is more; to read on, pass " +
             (stops_at_a_line ? "start_line=" + std::to_string(*content.next_line)
                              : "offset=" + std::to_string(*content.next_offset)) +
             "]";
  }
  return Answer{json::view(content), [bytes] { return bytes; }};
}

}  // namespace hutch::api
