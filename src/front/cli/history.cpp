#include "front/cli/options.hpp"
#include "front/cli/session.hpp"

namespace hutch::cli {
namespace {

struct HistoryOptions : PolicyOptions {
  std::string id, name, snapshot;
  bool remove = false;
};

}  // namespace

void define_history(Parser session) {
  auto& options = session.make<HistoryOptions>();
  const auto verb = [&](const char* name, const char* help, const char* argument,
                        const char* meaning) {
    SessionVerb made(session.verb(name, help));
    made->required(argument, options.name, meaning);
    return made;
  };
  SessionVerb snapshot =
      verb("snapshot", "Save the session's files under a name", "NAME", "The snapshot");
  snapshot->flag("--delete", options.remove, "Delete that snapshot instead");
  snapshot.does([&](Session& opened, Context& context) {
    return done(context, options.remove ? opened.remove_snapshot(options.name)
                                        : opened.snapshot(options.name));
  });
  verb("restore", "Put the files back as a snapshot has them", "NAME", "The snapshot")
      .does([&](Session& opened, Context& context) {
        return done(context, opened.restore(options.name));
      });
  SessionVerb fork =
      verb("fork", "Make a new session with the same files and policy, but no processes", "NEW",
           "The new session's ID");
  fork->optional("--snapshot", "NAME", options.snapshot, "Take the files from this snapshot");
  fork.does([&](Session& opened, Context& context) -> Result<int> {
    if (options.name.empty())
      return sys::fail(ErrorCode::InvalidArgument, "'' is not a valid session ID");
    const Session made = TRY(opened.fork_from(options.snapshot, options.name));
    return context.report(TRY(json::describe(made)), {});
  });
  verb("commit", "Make a template from the session's files", "NAME", "The template")
      .does([&](Session& opened, Context& context) -> Result<int> {
        const ImageInfo made = TRY(opened.commit(options.name));
        return context.report({{"name", made.name}, {"id", made.id}}, {});
      });
  verb("export", "Write the session's files as a tar", "FILE",
       "The archive, or - for standard output")
      .does([&](Session& opened, Context& context) -> Result<int> {
        TRY(save_to(options.name, [&](int fd) { return opened.export_to(fd); }));
        return options.name == "-" ? 0 : done(context, {});
      });

  Parser importer = session.verb("import", "Make a session from an exported tar");
  importer.required("ID", options.id, "The new session")
      .required("FILE", options.name, "The archive, or - for standard input");
  options.add_to(importer);
  importer.does([&](Context& context) -> Result<int> {
    const sys::Fd archive = TRY(open_input(options.name));
    const Session made =
        TRY(Session::import_from(context.host, options.id, archive.get(), TRY(options.policy())));
    return context.report(TRY(json::describe(made)), {});
  });
}

}  // namespace hutch::cli
