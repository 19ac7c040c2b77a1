#include <unistd.h>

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
  bool recursive = false;
};

Result<int> list_files(const FileOptions& options, Session& session, const Context& context) {
  Result<std::vector<FileInfo>> files =
      options.recursive ? session.list_tree(options.path) : session.list_files(options.path);
  if (!files && files.error().system_error == ENOTDIR)
    files = std::vector{TRY(session.stat_file(options.path))};
  if (!files) return sys::Failure(files.error());
  const json::Json view = json::view(json::Files{*files});
  std::vector<std::vector<std::string>> rows;
  for (const json::Json& file : view["files"])
    rows.push_back({file["type"], json::dump(file["size"]), file["modified"], file["name"]});
  return context.report(view, table(rows));
}

/// As with rsync, "src/" stands for what is in the folder, and "src" for the folder itself.
bool means_contents(std::string_view path) {
  return path.ends_with('/') || path.ends_with("/.") || path == ".";
}

bool is_folder_inside(Session& session, const std::string& path) {
  const Result<FileInfo> found = session.stat_file(path);
  return found && (found->type == FileInfo::Type::Directory ||
                   (found->type == FileInfo::Type::Symlink && session.list_files(path)));
}

Result<int> get_folder(const std::string& path, const std::string& destination, Session& session,
                       const Context& context) {
  if (destination == "-")
    return session.read_folder(path, sink_of(STDOUT_FILENO)).map([] { return 0; });
  const std::vector<std::string> skipped = TRY(session.download_folder(path, destination));
  for (const std::string& link : context.json ? std::vector<std::string>() : skipped)
    say("left out the symlink " + link + ", which could lead out of the folder");
  return context.report({{"ok", true}, {"skipped", skipped}}, {});
}

Result<int> get_file(const FileOptions& options, Session& session, const Context& context) {
  std::string destination = options.host_path.empty() ? "." : options.host_path;
  const std::string name = sys::name_of(sys::normalise(TRY(isolation::inside_path(options.path))));
  const std::string beneath = is_folder(destination) ? destination + "/" + name : destination;
  if (is_folder_inside(session, options.path))
    return get_folder(options.path, means_contents(options.path) ? destination : beneath, session,
                      context);
  TRY(save_to(beneath, [&](int fd) { return session.read_file(options.path, sink_of(fd)); }));
  return destination == "-" ? 0 : done(context, {});
}

Result<int> put_file(const FileOptions& options, Session& session, const Context& context) {
  const sys::Fd source = TRY(open_input(options.host_path));
  const std::string plain = sys::normalise(TRY(isolation::inside_path(options.path)));
  if ((sys::is_within(plain, "/tmp") || sys::is_within(plain, "/dev/shm")) &&
      !TRY(session.info()).running) {
    return sys::fail(ErrorCode::InvalidArgument,
                     plain + " would be gone at once, as the session's sandbox is stopped",
                     "Run `hutch session start` first, or use /var/tmp.");
  }
  const bool from_input = options.host_path == "-";
  const bool into = !from_input && !means_contents(options.host_path) &&
                    (options.path.ends_with('/') || is_folder_inside(session, options.path));
  const std::string path =
      into ? options.path + "/" + own_name_of(options.host_path) : options.path;
  const mode_t mode = TRY(source.status()).st_mode;
  if (S_ISDIR(mode) && !from_input)
    return done(context, session.write_folder(path, std::filesystem::path(options.host_path)));
  const bool executable = S_ISREG(mode) && (mode & S_IXUSR) != 0 && !from_input;
  return done(context, executable ? session.write_program(path, source_of(source.get()))
                                  : session.write_file(path, source_of(source.get())));
}

}  // namespace

void define_upload(Parser parser) {
  auto& options = parser.make<FileOptions>();
  SessionVerb upload(parser);
  upload
      ->required("PATH", options.uploads,
                 "Each file or folder appears read-only at /workspace/uploads/NAME")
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
  list->optional("PATH", "", options.path, inside)
      .flag("-r,--recursive", options.recursive, "List all that is beneath it");
  list.does(
      [&](Session& session, Context& context) { return list_files(options, session, context); });

  SessionVerb get(parser.verb("get", "Copy a file or a folder out"));
  get->required("PATH", options.path, inside)
      .optional("DEST", "", options.host_path,
                "A path, or - for standard output, where a folder is a tar");
  get.does([&](Session& session, Context& context) { return get_file(options, session, context); });

  SessionVerb put(parser.verb("put", "Copy a file or a folder in"));
  put->required("SOURCE", options.host_path, "A file, a folder, or -")
      .required("PATH", options.path, inside);
  put.does([&](Session& session, Context& context) { return put_file(options, session, context); });

  SessionVerb remove(parser.verb("rm", "Remove a file or a whole directory"));
  remove->required("PATH", options.path, inside);
  remove.does([&](Session& session, Context& context) {
    return done(context, session.remove_file(options.path));
  });
}

}  // namespace hutch::cli
