// A user's program, written against the headers of commit 811ac79. It must go on working unchanged.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <source_location>

#include <hutch/forward.hpp>
#include <hutch/session.hpp>

namespace {

using namespace std::chrono_literals;
using Place = std::source_location;

void check(bool holds, const std::string& detail = "", Place place = Place::current()) {
  if (holds) return;
  std::cerr << "line " << place.line() << " failed. " << detail << "\n";
  std::_Exit(1);
}

template <class T>
T get(hutch::Result<T> result, Place place = Place::current()) {
  if (!result) check(false, result.error().message + ". " + result.error().hint, place);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

template <class T>
bool fails(const hutch::Result<T>& result, hutch::ErrorCode code) {
  return !result && result.error().code == code;
}

std::string content(hutch::Session& session, const std::string& path) {
  std::string text;
  get(session.read_file(path, [&](std::string_view bytes) -> hutch::Result<> {
    text += bytes;
    return {};
  }));
  return text;
}

hutch::Policy use_policies() {
  hutch::Policy policy = get(hutch::Policy::parse("limits.memory = '1G'"));
  policy.limits.timeout = 100s;
  policy.environment["GREETING"] = "hello";
  policy.audit = {hutch::AuditLevel::Standard, {"/srv/secret"}};
  get(policy.validate());
  check(get(hutch::Policy::parse(policy.to_toml())) == policy);
  check(hutch::Policy::of(hutch::Profile::Strict).profile == hutch::Profile::Strict);
  check(fails(hutch::Policy::load("/absent.toml"), hutch::ErrorCode::InvalidPolicy));
  check(to_string(hutch::ErrorCode::PolicyConflict) == "policy_conflict");

  // Members that are given by position must keep their order.
  const hutch::Limits limits{1s, 2, 3, 4, 5, 6, 7, 8, hutch::DiskEnforcement::Watchdog};
  check(limits.pids == 3 && limits.output == 7 && limits.disk == 8);
  hutch::Policy wider = policy;
  wider.filesystem.mounts.push_back({"/usr/share", "/mnt/share", false});
  wider.network.push_back({.host = "example.invalid",
                           .methods = {"GET"},
                           .credential = hutch::Credential{"Authorization", "Bearer ", "TOKEN"}});
  check(get(hutch::Policy::parse(wider.to_toml())) == wider);
  return policy;
}

void use_commands(hutch::Session& session) {
  std::string streamed;
  const hutch::RunResult result =
      get(session.run({.line = "cat; echo $GREETING $A $PWD >&2; touch /workspace/new; exit 3",
                       .environment = {{"A", "b"}},
                       .cwd = "/tmp",
                       .input = "fed",
                       .list_changes = true,
                       .on_output = [&](hutch::Stream stream, std::string_view bytes) {
                         if (stream == hutch::Stream::Stdout) streamed += bytes;
                       }}));
  check(result.outcome == hutch::Outcome::Exited && result.exit_code == 3 && !result.signal);
  check(result.out == "fed" && streamed == "fed" && result.err == "hello b /tmp\n", result.err);
  check(result.changes == std::vector<hutch::Change>{{"new", hutch::Change::Kind::Created}});
  check(!result.truncated && result.duration > 0us && result.usage.peak_memory > 0);
  check(render(result).ends_with("[exit status 3]\n"));

  const hutch::RunResult slow = get(session.run({.argv = {"sleep", "600"}, .timeout = 100ms}));
  check(to_string(slow.outcome) == "timeout" && slow.exit_code == 124);
  const hutch::Blocked blocked = get(session.run({"getent ahosts files.invalid"})).blocked.at(0);
  check(blocked.layer == hutch::Layer::Network && blocked.target == "files.invalid");
  check(render(blocked).starts_with("blocked: network"));

  hutch::Process process = get(session.spawn({.line = "cat", .keep_input_open = true}));
  check(!process.descriptors().empty() && !get(process.poll(0ms)));
  process.write("later");
  process.close_input();
  check(get(process.wait()).out == "later");
  process = get(session.spawn({.line = "sleep 600"}));
  process.cancel();
  check(get(process.wait()).outcome == hutch::Outcome::Cancelled);

  get(session.python("x = 6"));
  const hutch::Cell cell = get(session.python("x * 7", 60s));
  check(cell.value == "42" && !cell.error && !cell.state_lost && render(cell) == "42\n");
}

void use_jobs(hutch::Session& session) {
  const hutch::JobQuery until_end{.patience = 100s, .until_end = true};
  const std::uint64_t job = get(session.start_job({.line = "read; stty size",
                                                   .keep_input_open = true,
                                                   .terminal = hutch::TerminalSize{24, 80}}));
  get(session.resize_job(job, {50, 132}));
  get(session.write_job(job, "\n"));
  const hutch::JobState ended = get(session.read_job(job, until_end));
  check(ended.result && ended.out.ends_with("50 132\r\n") && ended.out_end == ended.out.size());

  const std::uint64_t server = get(session.start_job({"python3 -u -m http.server 8000"}));
  check(get(session.read_job(server, {.patience = 100s})).out.starts_with("Serving"));
  check(close(get(session.connect(8000))) == 0);
  check(get(hutch::Forward::open(session, 8000)).port() > 0);
  get(session.signal_job(server, SIGKILL));
  check(get(session.read_job(server, until_end)).result.has_value());
  check(get(session.jobs()).size() == 2);
}

void use_files(hutch::Session& session) {
  get(session.upload("tool", hutch::source_of("#!/bin/sh\necho ran\n"), true));
  check(get(session.run({"uploads/tool"})).out == "ran\n");
  get(session.remove_upload("tool"));
  get(session.write_file("dir/note", hutch::source_of("first")));
  const hutch::FileInfo file = get(session.list_files("dir")).at(0);
  check(file.name == "note" && file.size == 5 && file.mode == 0644 && file.modified > 0);
  check(get(session.stat_file("dir")).type == hutch::FileInfo::Type::Directory);
  get(session.remove_file("new"));
  check(fails(session.stat_file("new"), hutch::ErrorCode::NotFound));
}

void use_history(const hutch::Host& host, hutch::Session& session) {
  get(session.snapshot("one"));
  get(session.write_file("dir/note", hutch::source_of("second")));
  hutch::Session forked = get(session.fork("forked"));
  get(session.restore("one"));
  check(content(session, "dir/note") == "first" && content(forked, "dir/note") == "second");
  check(get(session.snapshots()) == std::vector<std::string>{"one"});
  get(session.remove_snapshot("one"));

  const int archive = fileno(std::tmpfile());
  get(session.export_to(archive));
  check(lseek(archive, 0, SEEK_SET) == 0);
  hutch::Session imported = get(hutch::Session::import_from(host, "imported", archive));
  check(content(imported, "dir/note") == "first");
}

}  // namespace

int main() {
  const hutch::Host host = get(hutch::Host::from_environment());
  check(std::ranges::all_of(hutch::doctor(host), &hutch::Check::ok));
  const hutch::Policy policy = use_policies();
  check(get(get(hutch::Session::temporary(host)).run({"echo 1"})).out == "1\n");
  check(get(get(hutch::Session::single_use(host, policy)).run({"echo 2"})).out == "2\n");

  hutch::Session session = get(hutch::Session::create(host, "kept", policy));
  check(fails(hutch::Session::create(host, "kept"), hutch::ErrorCode::SessionExists));
  check(fails(hutch::Session::open(host, "absent"), hutch::ErrorCode::SessionNotFound));
  check(fails(hutch::Session::open_or_create(host, "kept", hutch::Policy()),
              hutch::ErrorCode::PolicyConflict));
  use_commands(session);
  use_jobs(session);
  use_files(session);
  use_history(host, session);

  get(session.tighten("limits.pids = 77"));
  check(get(session.policy()).limits.pids == 77);
  check(get(session.disk_use()).enforcement == "none");
  check(std::filesystem::exists(session.directory() / "audit.jsonl"));
  get(session.start());
  check(get(session.info()).running && session.id() == "kept");
  get(session.stop());
  check(get(hutch::Session::collect(host, std::nullopt)).empty());
  for (const hutch::SessionInfo& info : get(hutch::Session::list(host)))
    get(hutch::Session::remove(host, info.id));
  check(get(hutch::Session::list(host)).empty());
  std::cout << "ok\n";
}
