// Describing, listing, making, moving and removing files.

#include <sys/stat.h>

#include "front/envd/handlers.hpp"

namespace hutch::envd {
namespace {

/// As Go prints a file's mode, such as "drwxr-xr-x".
std::string permissions_of(const std::string& type, std::uint64_t mode) {
  std::string text;
  if (type == "directory") text += 'd';
  if (type == "symlink") text += 'L';
  for (const auto& [bit, letter] : {std::pair{S_ISUID, 'u'}, {S_ISGID, 'g'}, {S_ISVTX, 't'}}) {
    if ((mode & bit) != 0) text += letter;
  }
  if (text.empty()) text = "-";
  for (int place = 0; place < 9; ++place)
    text += (mode & (0400U >> place)) != 0 ? "rwx"[place % 3] : '-';
  return text;
}

/// A symlink has the type and the mode of the file that it leads to.
Json entry_of(const Json& file) {
  const Json& details = json::member(file, "details");
  const std::string type = json::text(file, "type");
  const bool is_link = type == "symlink";
  const std::string real_type = is_link ? json::text(details, "real_type") : type;
  const std::uint64_t mode = json::count(file, "mode");
  const std::string path = json::text(details, "path");
  Json entry{{"name", path == "/" ? path : sys::name_of(path)},
             {"path", path},
             {"size", std::to_string(json::count(file, "size"))},
             {"mode", (is_link ? json::count(details, "real_mode") : mode) & 0777},
             {"permissions", permissions_of(type, mode)},
             {"owner", json::text(details, "owner")},
             {"group", json::text(details, "group")},
             {"modifiedTime", json::text(file, "modified")}};
  if (real_type == "file") entry["type"] = "FILE_TYPE_FILE";
  if (real_type == "directory") entry["type"] = "FILE_TYPE_DIRECTORY";
  if (is_link) {
    const std::string real_path = json::text(details, "real_path");
    entry["isSymlink"] = true;
    entry["symlinkTarget"] = real_path.empty() ? json::text(file, "target") : real_path;
    if (!entry.contains("type")) entry["type"] = "FILE_TYPE_SYMLINK";
  }
  for (const auto& attribute : json::member(details, "attributes").items()) {
    if (attribute.key().starts_with(kMetadataPrefix))
      entry["metadata"][attribute.key().substr(kMetadataPrefix.size())] = attribute.value();
  }
  return entry;
}

Handled<std::string> path_in(const Call& call, const Json& message, const char* name) {
  TRY(check_members(message, {{name, api::Parameter::Type::Text}}));
  return call.locate(json::text(message, name));
}

Handled<Json> answer_with_entry(const Call& call, const std::string& path) {
  Json answer;
  answer["entry"] = TRY(entry_at(call, path));
  return answer;
}

/// The kernel renames only within one mount, and E2B's programs know of only one.
Handled<> move_by_copying(const Call& call, const std::string& from, const std::string& to) {
  const auto from_home = [](const std::string& path) {
    return path.starts_with('~') ? "." + path.substr(1) : path;
  };
  const Json argv{"mv", "-fT", "--", from_home(from), from_home(to)};
  const Json result = TRY(call.perform("run_command", {{"argv", argv}, {"cwd", "~"}}));
  if (json::count(result, "exit_code") == 0) return {};
  return invalid("cannot move " + sys::quoted(from) +
                 " to another mount with mv, whose outcome was " + json::text(result, "outcome") +
                 ": " + sys::quoted(sys::trim(json::text(result, "stderr"))));
}

}  // namespace

Handled<Json> entry_at(const Call& call, const std::string& path) {
  Handled<Json> file = call.perform("stat_file", {{"path", path}, {"details", true}});
  if (!file && file.error().error.system_error == ENOTDIR)
    return sys::fail(ErrorCode::NotFound, file.error().error.message);
  return entry_of(TRY(std::move(file)));
}

Handled<Json> stat_path(Call& call, const Json& message) {
  return answer_with_entry(call, TRY(path_in(call, message, "path")));
}

Handled<Json> list_directory(Call& call, const Json& message) {
  const std::string path = TRY(path_in(call, message, "path"));
  TRY(check_members(message, {{"depth", api::Parameter::Type::Count}}));
  const std::uint64_t depth = std::max<std::uint64_t>(json::count(message, "depth"), 1);
  const Json listed = TRY(call.perform("list_files", {{"path", path}, {"depth", depth}}));
  Json entries = Json::array();
  for (const Json& file : json::member(listed, "files")) entries.push_back(entry_of(file));
  return Json{{"entries", std::move(entries)}};
}

Handled<Json> make_directory(Call& call, const Json& message) {
  const std::string path = TRY(path_in(call, message, "path"));
  if (const Handled<Json> found = entry_at(call, path)) {
    const std::string named = sys::quoted(json::text(*found, "path"));
    if (json::text(*found, "type") != "FILE_TYPE_DIRECTORY")
      return invalid("path already exists but it is not a directory: " + named);
    return rest::refuse(kAlreadyExists, ErrorCode::InvalidArgument,
                        "directory already exists: " + named);
  }
  TRY(call.perform("make_directory", {{"path", path}}));
  return answer_with_entry(call, path);
}

Handled<Json> move_path(Call& call, const Json& message) {
  const std::string from = TRY(path_in(call, message, "source"));
  const std::string to = TRY(path_in(call, message, "destination"));
  if (json::text(message, "source").empty() || json::text(message, "destination").empty())
    return invalid("the path is empty");
  Handled<Json> moved = call.perform("rename_file", {{"path", from}, {"to", to}});
  if (!moved && moved.error().error.system_error == EXDEV) {
    TRY(move_by_copying(call, from, to));
  } else {
    TRY(std::move(moved));
  }
  return answer_with_entry(call, to);
}

Handled<Json> remove_path(Call& call, const Json& message) {
  const std::string path = TRY(path_in(call, message, "path"));
  if (json::text(message, "path").empty()) return invalid("the path is empty");
  Handled<Json> removed = call.perform("remove_file", {{"path", path}});
  if (removed || removed.error().error.code != ErrorCode::NotFound) TRY(std::move(removed));
  return Json::object();
}

}  // namespace hutch::envd
