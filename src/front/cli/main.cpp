#include <unistd.h>

#include "base/sys/text.hpp"
#include "front/cli/usage.hpp"
#include "isolation/host.hpp"

namespace hutch::cli {
namespace {

void define_whole_session(Parser parser) {
  define_session(parser);
  define_usage(parser);
}

constexpr auto kVerbs = std::to_array<Verb>({
    {"run", "Run a command in a sandbox", define_run, true},
    {"shell", "Open a shell in a sandbox", define_shell},
    {"python", "Run a cell of Python in a sandbox", define_python},
    {"session", "Make, start, snapshot and delete kept sessions", define_whole_session},
    {"top", "Watch the CPU, memory, processes and disk that sessions use", define_top},
    {"image", "Import, pull, list and delete images", define_image},
    {"upload", "Give a session read-only files and folders", define_upload},
    {"files", "List, get, put and remove a session's files", define_files},
    {"audit", "Say what a session did, and what was stopped", define_audit},
    {"policy", "Show or check a policy", define_policy},
    {"learn", "Run a trusted job, and print the smallest policy for it", define_learn, true},
    {"mcp", "Serve a sandbox to an agent over MCP, on standard input and output", define_mcp},
    {"serve", "Serve sessions over HTTP", nullptr},
    {"doctor", "Check that this host can sandbox", define_doctor},
    {"verify", "Try each row of the threat table on this host", define_verify},
    {"setup", "Make the one-time changes that this host needs", define_setup},
});

/// The server is a program of its own, so that `hutch run` never loads its libraries.
Result<> exec_server(char** argv) {
  const std::string server =
      TRY(isolation::helper_program(TRY(Host::from_environment()), "hutch-serve"));
  return sys::check(execv(server.c_str(), argv), "start", server);
}

}  // namespace
}  // namespace hutch::cli

int main(int argc, char** argv) {
  using namespace hutch::cli;
  std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
  if (!arguments.empty() && arguments[0] == "serve") {
    say(exec_server(argv).error().message);
    return kOwnFailure;
  }
  default_to_every_session(arguments);
  return dispatch(kVerbs, std::move(arguments));
}
