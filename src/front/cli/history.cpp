#include "front/cli/options.hpp"
#include "front/cli/session.hpp"

namespace hutch::cli {
namespace {

struct HistoryOptions : PolicyOptions {
  std::string id, name;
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
  verb("fork", "Make a new session with the same files and policy", "NEW", "The new session's ID")
      .does([&](Session& opened, Context& context) -> Result<int> {
        return context.report(TRY(json::describe(TRY(opened.fork(options.name)))), {});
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
