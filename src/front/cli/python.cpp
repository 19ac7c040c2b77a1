#include <unistd.h>

#include "front/cli/foreground.hpp"
#include "front/cli/options.hpp"

namespace hutch::cli {
namespace {

struct PythonOptions : SandboxOptions {
  std::string code;
  std::string context = "main";
  bool changes = false;
};

/// What it printed has been passed on already.
void print_rest_of(const Cell& cell, bool is_kept) {
  if (!cell.value.empty()) print(cell.value + "\n");
  if (cell.error) {
    const std::string error = *cell.error + (cell.error->ends_with('\n') ? "" : "\n");
    (void)sys::write_all(STDERR_FILENO, error, {});
  }
  if (cell.state_lost) say("the variables of earlier cells are gone");
  for (const std::string& path : is_kept ? cell.figures : std::vector<std::string>())
    say("figure " + path);
  if (!is_kept && !cell.images.empty())
    say("the figures went with the session; add --json or --session to get them");
  say_what_happened({.blocked = cell.blocked, .changes = cell.changes, .hints = cell.hints});
}

Result<int> run_cell(const PythonOptions& options, const Context& context) {
  const Command given = TRY(options.command(context, ""));
  const std::string code = options.code == "-"
                               ? TRY(sys::read_all(STDIN_FILENO, "standard input", 8 << 20))
                               : options.code;
  Session session = TRY(options.open(context.host, false));
  const std::function<int()> stopped_by = catch_stop_signals();
  CellOptions cell_options{.context = options.context,
                           .timeout = given.timeout,
                           .environment = given.environment,
                           .cwd = given.cwd,
                           .list_changes = options.changes,
                           .interrupted = [&] { return stopped_by() != 0; }};
  if (!context.json) {
    cell_options.on_output = [](Stream stream, std::string_view bytes) {
      (void)sys::write_all(stream == Stream::Stdout ? STDOUT_FILENO : STDERR_FILENO, bytes, {});
    };
  }
  const Cell cell = TRY(session.run_cell(code, cell_options));
  if (context.json) {
    TRY(context.report(json::view(cell), {}));
  } else {
    print_rest_of(cell, options.session.has_value());
  }
  if (cell.timed_out) return 124;
  if (!cell.error) return 0;
  return stopped_by() != 0 ? 128 + stopped_by() : 1;
}

}  // namespace

void define_python(Parser parser) {
  auto& options = parser.make<PythonOptions>();
  parser.required("CODE", options.code, "The cell, or - to read it from standard input");
  options.add_to(parser);
  parser.optional("--context", "NAME", options.context, "The interpreter; main unless given")
      .flag("--changes", options.changes, "List the files that it created, modified and deleted")
      .does([&](Context& context) { return run_cell(options, context); });
}

}  // namespace hutch::cli
