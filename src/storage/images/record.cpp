#include "storage/images/record.hpp"

#include <sha2.h>

#include <array>

#include "base/sys/text.hpp"

namespace hutch::images {
namespace {

constexpr std::string_view kRecordFormat = "hutch-image-1";

std::string line_of(std::string_view key, std::string_view value) {
  std::string line = std::string(key) + " ";
  for (const char letter : value) {
    if (letter == '%' || letter == '\n') {
      line += letter == '%' ? "%25" : "%0A";
    } else {
      line += letter;
    }
  }
  return line + "\n";
}

/// All that decides how sessions on the image behave, but for the layers.
std::string settings_of(const Record& record) {
  std::string text = line_of("system", record.has_system ? "image" : "host") +
                     line_of("user", record.user) +
                     line_of("uid", std::to_string(record.owner.uid)) +
                     line_of("gid", std::to_string(record.owner.gid)) +
                     line_of("home", record.home) + line_of("directory", record.working_directory);
  for (const auto& [name, value] : record.environment)
    text += line_of("variable", name + "=" + value);
  return text;
}

void read_line(Record& record, std::string_view key, const std::string& value) {
  const std::uint64_t number = sys::to_integer(value).value_or(0);
  if (key == "name") record.name = value;
  if (key == "id") record.id = value;
  if (key == "created") record.created = static_cast<std::int64_t>(number);
  if (key == "source") record.source = value;
  if (key == "kind") record.is_template = value == "template";
  if (key == "system") record.has_system = value == "image";
  if (key == "user") record.user = value;
  if (key == "uid") record.owner.uid = number;
  if (key == "gid") record.owner.gid = number;
  if (key == "home") record.home = value;
  if (key == "directory") record.working_directory = value;
  const std::size_t equals = std::min(value.find('='), value.size());
  const std::string rest = value.substr(std::min(equals + 1, value.size()));
  if (key == "variable") record.environment[value.substr(0, equals)] = rest;
  if (key == "layer")
    record.layers.push_back({value.substr(0, equals), sys::to_integer(rest).value_or(0)});
}

}  // namespace

Result<Record> Record::parse(std::string_view text) {
  const std::vector<std::string_view> lines = sys::split(text, "\n");
  if (!lines.empty() && lines[0] != kRecordFormat && lines[0].starts_with("hutch-image-")) {
    return sys::fail(ErrorCode::InvalidArchive, "the image's record has a newer format",
                     "Use the release of hutch that made it, or a later one.");
  }
  Record record;
  for (const std::string_view line : lines) {
    const std::size_t space = line.find(' ');
    if (space == std::string_view::npos) continue;
    read_line(record, line.substr(0, space),
              sys::percent_decode(line.substr(space + 1)).value_or(""));
  }
  const bool has_layers =
      !record.layers.empty() && record.layers.size() <= kMaxLayers &&
      std::ranges::all_of(record.layers, [](const auto& layer) { return is_layer_id(layer.id); });
  if (!has_layers || !check_name(record.name) || record.id != record.compute_id())
    return sys::fail(ErrorCode::InvalidArchive, "the image's record is damaged");
  return record;
}

std::string Record::to_text() const {
  std::string text = std::string(kRecordFormat) + "\n" + line_of("name", name) + line_of("id", id) +
                     line_of("created", std::to_string(created)) + line_of("source", source) +
                     line_of("kind", is_template ? "template" : "image") + settings_of(*this);
  for (const LayerInfo& layer : layers)
    text += line_of("layer", layer.id + "=" + std::to_string(layer.bytes));
  return text;
}

std::string Record::compute_id() const {
  std::string text = settings_of(*this);
  for (const LayerInfo& layer : layers) text += line_of("layer", layer.id);
  return sha256_of(text);
}

Result<> check_name(const std::string& name) {
  constexpr std::size_t kLongest = 200;
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyz0123456789";
  const std::string lower = sys::lower(name);
  if (!name.empty() && name.size() <= kLongest && sys::contains(kPlain, lower[0]) &&
      lower.find_first_not_of(std::string(kPlain) + "._-:/@") == std::string::npos) {
    return {};
  }
  return sys::fail(ErrorCode::InvalidArgument, sys::quoted(name) + " is not a valid image name",
                   "Use 1 to 200 letters, digits or any of . _ - : / @, starting with a letter or "
                   "a digit.");
}

bool is_layer_id(std::string_view text) {
  return text.size() == SHA256_DIGEST_STRING_LENGTH - 1 &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string sha256_of(std::string_view bytes) {
  std::array<char, SHA256_DIGEST_STRING_LENGTH> digits;
  return SHA256Data(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size(),
                    digits.data());
}

}  // namespace hutch::images
