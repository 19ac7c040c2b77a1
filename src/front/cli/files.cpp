#include "base/sys/text.hpp"
#include "front/cli/options.hpp"
#include "front/cli/session.hpp"
#include "isolation/paths.hpp"

namespace hutch::cli {
namespace {

struct FileOptions {
  std::string path = ".";
  std::string host_path;
  std::vector<std::string> uploads;
  bool remove = false;
};

Result<int> list_files(const FileOptions& options, Session& session, const Context& context) {
  Result<std::vector<FileInfo>> files = session.list_files(options.path);
  if (!files && files.error().system_error == ENOTDIR)
    files = std::vector{TRY(session.stat_file(options.path))};
  if (!files) return sys::Failure(files.error());
  const json::Json view = json::view(json::Files{*files});
  std::vector<std::vector<std::string>> rows;
  for (const json::Json& file : view["files"])
    rows.push_back({file["type"], json::dump(file["size"]), file["modified"], file["name"]});
  return context.report(view, table(rows));
}

Result<int> get_file(const FileOptions& options, Session& session, const Context& context) {
  std::string destination = options.host_path.empty() ? "." : options.host_path;
  if (std::error_code ignored; std::filesystem::is_directory(destination, ignored)) {
    destination += "/" + sys::name_of(sys::normalise(options.path));
  }
  TRY(save_to(destination, [&](int fd) { return session.read_file(options.path, sink_of(fd)); }));
  return destination == "-" ? 0 : done(context, {});
}

Result<int> put_file(const FileOptions& options, Session& session, const Context& context) {
  const sys::Fd source = TRY(open_input(options.host_path));
  const std::string plain = sys::normalise(options.path, isolation::kWorkspace);
  if ((sys::is_within(plain, "/tmp") || sys::is_within(plain, "/dev/shm")) &&
      !TRY(session.info()).running) {
    return sys::fail(ErrorCode::InvalidArgument,
                     plain + " would be gone at once, as the session's sandbox is stopped",
                     "Run `hutch session start` first, or use /var/tmp.");
  }
  const Result<FileInfo> there = session.stat_file(options.path);
  const bool into =
      options.path.ends_with('/') || (there && there->type == FileInfo::Type::Directory);
  const std::string path = into && options.host_path != "-"
                               ? options.path + "/" + sys::name_of(options.host_path)
                               : options.path;
  return done(context, session.write_file(path, source_of(source.get())));
}

}  // namespace

void define_upload(Parser parser) {
  auto& options = parser.make<FileOptions>();
  SessionVerb upload(parser);
  upload->required("FILE", options.uploads, "Each appears read-only at /workspace/uploads/NAME")
      .flag("--remove", options.remove, "Remove the uploads of these names instead");
  upload.does([&](Session& session, Context& context) -> Result<int> {
    if (!options.remove) return done(context, upload_files(session, options.uploads));
    for (const std::string& name : options.uploads) TRY(session.remove_upload(name));
    return done(context, {});
  });
}

void define_files(Parser parser) {
  auto& options = parser.make<FileOptions>();
  const char* inside = "As the sandbox sees it; a relative one starts at /workspace";
  SessionVerb list(parser.verb("ls", "List a directory"));
  list->optional("PATH", "", options.path, inside);
  list.does(
      [&](Session& session, Context& context) { return list_files(options, session, context); });

  SessionVerb get(parser.verb("get", "Copy a file out"));
  get->required("PATH", options.path, inside)
      .optional("DEST", "", options.host_path, "A file, a directory, or -");
  get.does([&](Session& session, Context& context) { return get_file(options, session, context); });

  SessionVerb put(parser.verb("put", "Copy a file in"));
  put->required("SOURCE", options.host_path, "A file, or -").required("PATH", options.path, inside);
  put.does([&](Session& session, Context& context) { return put_file(options, session, context); });

  SessionVerb remove(parser.verb("rm", "Remove a file or a whole directory"));
  remove->required("PATH", options.path, inside);
  remove.does([&](Session& session, Context& context) {
    return done(context, session.remove_file(options.path));
  });
}

}  // namespace hutch::cli
