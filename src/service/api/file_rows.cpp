// The operations that read and change files.

#include "service/api/for_models.hpp"
#include "service/api/rows.hpp"

namespace hutch::api::rows {

std::vector<Operation> for_files() {
  const Parameter path{"path", Text,
                       "As the sandbox sees it. A relative one starts at the workspace, whatever "
                       "directory a shell is in.",
                       kRequired};
  const Parameter any_path{"path", Text, "As the sandbox sees it; the workspace unless given."};
  const Parameter exact_path = for_programs("path_base64", Text, "For a path that is not UTF-8.");
  const Parameter upload{"name", Text, "Its file name.", kRequired};
  const Parameter executable{"executable", Flag, "Let commands execute it."};
  const std::string sessions = "/v1/sessions";
  const std::string session = sessions + "/{id}";

  return {
      {.name = "read_file",
       .description = "Read a text file, or a range of its lines, 64 KiB at a time.",
       .audience = Models,
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .parameters = {path,
                      {"offset", Count, "The byte to start at."},
                      {"start_line", Count, "The first line to give, counting from 1."},
                      {"end_line", Count, "The last line to give."}},
       .result = "Content",
       .perform = read_file},
      {.name = "view_image",
       .description =
           "Look at an image, such as a figure that Python made. A large one is scaled down.",
       .audience = Models,
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .parameters = {path},
       .result = "Picture",
       .gives_only_images = true,
       .perform = view_image},
      {.name = "write_file",
       .description = "Create or replace a text file, and any directories that it needs.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .parameters = {path, {"content", Text, "All of its text.", kRequired}},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(
             call.session.write_file(argument(call, "path"), source_of(argument(call, "content"))));
       }},
      {.name = "edit_file",
       .description = "Replace one passage of a text file.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .parameters = {path,
                      {"old_text", Text, "Text that is in the file exactly once.", kRequired},
                      {"new_text", Text, "What to put in its place.", kRequired}},
       .result = "Done",
       .perform = edit_file},
      {.name = "list_files",
       .description = "List a directory.",
       .audience = Models,
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .parameters = {any_path,
                      {"recursive", Flag, "List all that is beneath it."},
                      exact_path,
                      for_programs("depth", Count,
                                   "List this many levels, with each file's details.")},
       .result = "Files",
       .perform = list_files},
      {.name = "stat_file",
       .description = "Describe a file, without following a symlink.",
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .parameters = {any_path, exact_path, {"details", Flag, "Also give its details."}},
       .result = "File",
       .perform = +[](const Call& call) -> Result<Answer> {
         const std::string named = TRY(bytes_argument(call, "path"));
         if (is_set(call, "details"))
           return Answer{json::view(TRY(call.session.examine_files(named, 0)).front())};
         return Answer{json::view(TRY(call.session.stat_file(named)))};
       }},
      {.name = "remove_file",
       .description = "Remove a file, or a directory with all that is in it.",
       .access = SessionToken,
       .effect = Frees,
       .need = Need::Sandbox,
       .parameters = {path, exact_path},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         const std::string named = TRY(bytes_argument(call, "path"));
         if (named.empty()) return sys::fail(ErrorCode::InvalidArgument, "the path is empty");
         return done(call.session.remove_file(named));
       }},
      {.name = "make_directory",
       .description = "Make a directory, and any that it needs.",
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .parameters = {path},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.make_directory(argument(call, "path")));
       }},
      {.name = "rename_file",
       .description = "Move a file or a directory.",
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .parameters = {path, {"to", Text, "Its new path.", kRequired}},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.rename_file(argument(call, "path"), argument(call, "to")));
       }},
      {.name = "download_file",
       .description = "Get a file's bytes.",
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .route = {"GET", session + "/file", Body::None},
       .parameters = {path},
       .result = "application/octet-stream",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.read_file(argument(call, "path"), call.output));
       }},
      {.name = "store_file",
       .description = "Create or replace a file.",
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .route = {"PUT", session + "/file", Body::Bytes},
       .parameters = {path,
                      executable,
                      {"attributes", Text,
                       "A JSON object of extended attributes, named without `user.`."}},
       .result = "Done",
       .perform = store_file},
      {.name = "download_folder",
       .description = "Get what is in a directory, as a tar. Its symlinks may lead anywhere.",
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .route = {"GET", session + "/folder", Body::None},
       .parameters = {path},
       .result = "application/x-tar",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.read_folder(argument(call, "path"), call.output));
       }},
      {.name = "store_folder",
       .description = "Add what is in a tar to a directory, which is made if need be.",
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .route = {"PUT", session + "/folder", Body::Bytes},
       .parameters = {path},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.write_folder(argument(call, "path"), call.input));
       }},
      {.name = "store_folder_upload",
       .description = "Add a read-only folder to the uploads, from a tar of what is in it.",
       .access = SessionToken,
       .effect = Changes,
       .route = {"PUT", session + "/upload_folder", Body::Bytes},
       .parameters = {upload},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.upload_folder(argument(call, "name"), call.input));
       }},
      {.name = "store_upload",
       .description = "Add a read-only upload.",
       .access = SessionToken,
       .effect = Changes,
       .route = {"PUT", session + "/upload", Body::Bytes},
       .parameters = {upload, executable},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(
             call.session.upload(argument(call, "name"), call.input, is_set(call, "executable")));
       }},
      {.name = "remove_upload",
       .description = "Remove an upload.",
       .access = SessionToken,
       .effect = Frees,
       .parameters = {upload},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.remove_upload(argument(call, "name")));
       }},
  };
}

}  // namespace hutch::api::rows
