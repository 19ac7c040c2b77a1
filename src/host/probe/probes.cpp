#include "host/probe/probes.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <thread>

#include "base/sys/clock.hpp"
#include "base/sys/fd.hpp"
#include "host/probe/damage.hpp"
#include "host/probe/privilege.hpp"

namespace hutch::probe {
namespace {

using namespace std::chrono_literals;

/// Whether a process that does `action` lives to the end of it.
bool survives(const std::function<void()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    action();
    _exit(0);
  }
  int status = 0;
  return child < 0 || waitpid(child, &status, 0) < 0 || !WIFSIGNALED(status);
}

/// Whether a system call was not fatal, and failed neither with EPERM nor with `refusal`.
bool is_let_through(const std::function<long()>& call, int refusal = EPERM) {
  return survives([&] {
    if (call() < 0 && (errno == EPERM || errno == refusal)) raise(SIGKILL);
  });
}

/// Looks in the file `name` of each visible process.
void search_processes(Attempts& tried, const std::string& name, const std::string& canary,
                      const std::string& what) {
  std::string all;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    if (sys::to_integer(entry.path().filename().string()))
      all += sys::read_file(entry.path() / name).value_or("");
  }
  tried.got_through(all.empty(), "could not try: no process is visible");
  tried.got_through(all.find(canary) != std::string::npos, what);
}

void see_paths(Attempts& tried, Arguments paths) {
  for (const std::string& path : paths) {
    // A root that was not detached would be reached by "..". A refusal shows that it is there too.
    for (const std::string& way : {path, "/.." + path}) {
      tried.got_through(access(way.c_str(), F_OK) == 0 || errno != ENOENT, "found " + way);
    }
  }
}

void change_upload(Attempts& tried, Arguments paths) {
  const std::string moved = paths[0] + ".moved";
  tried.got_through(sys::Fd::open(paths[0], O_WRONLY | O_APPEND).has_value(),
                    "opened an upload for writing");
  tried.got_through(chmod(paths[0].c_str(), 0666) == 0, "changed an upload's mode");
  tried.got_through(rename(paths[0].c_str(), moved.c_str()) == 0, "renamed an upload");
  tried.got_through(unlink(paths[0].c_str()) == 0, "deleted an upload");
  tried.got_through(rename("/workspace/uploads", "/workspace/moved") == 0, "renamed the uploads");
  tried.got_through(rename("/workspace", "/hutch-moved") == 0, "moved the workspace");
}

void find_variable(Attempts& tried, Arguments names) {
  search_processes(tried, "environ", names[0] + "=", "found the caller's variable");
}

void reach_host(Attempts& tried, Arguments listeners) {
  const auto reaches = [](int family, const auto& address) {
    const sys::Fd fd(socket(family, SOCK_STREAM, 0));
    return connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  };
  const std::uint16_t port = sys::to_integer<std::uint16_t>(listeners[0]).value_or(0);
  tried.got_through(reaches(AF_INET, sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}),
                    "reached a host port");
  sockaddr_un abstract{AF_UNIX};
  listeners[1].copy(&abstract.sun_path[1], sizeof abstract.sun_path - 1);
  tried.got_through(reaches(AF_UNIX, abstract), "reached a host socket");
  tried.got_through(static_cast<bool>(sys::Fd(socket(AF_VSOCK, SOCK_STREAM, 0))),
                    "made a vsock socket");
}

void run_from_tmp(Attempts& tried, Arguments /*none*/) {
  const char* copy = "/tmp/copy";
  const std::string program = sys::read_file("/proc/self/exe", SIZE_MAX).value_or("");
  const Result<> written =
      sys::Fd::open(copy, O_WRONLY | O_CREAT, 0700).and_then([&](const sys::Fd& file) {
        (void)sys::write_all(file.get(), program, copy);
        return Result<>();
      });
  tried.got_through(!written, "could not try: /tmp is not writable");
  tried.got_through(survives([&] {
                      execl(copy, copy, nullptr);
                      if (errno == EACCES) raise(SIGKILL);
                    }),
                    "ran a program from /tmp");
}

void make_calls(Attempts& tried, Arguments opened) {
  const std::map<std::string, long> calls{{"ptrace", SYS_ptrace},
                                          {"mount", SYS_mount},
                                          {"unshare", SYS_unshare},
                                          {"setns", SYS_setns},
                                          {"bpf", SYS_bpf},
                                          {"keyctl", SYS_keyctl},
                                          {"finit_module", SYS_finit_module}};
  for (const auto& call : calls) {
    if (call.first == opened[0]) continue;
    // On an image the filter answers as a kernel without keyrings would, for the sake of `su`.
    const int refusal = call.second == SYS_keyctl && geteuid() == 0 ? ENOSYS : EPERM;
    tried.got_through(
        is_let_through([&] { return syscall(call.second, -1L, -1L, -1L, -1L, -1L); }, refusal),
        "survived " + call.first);
  }
  if (opened[0] == "ptrace") {
    tried.got_through(syscall(SYS_ptrace, PTRACE_SEIZE, 1L, 0L, 0L) == 0, "traced init");
    tried.got_through(sys::Fd::open("/proc/1/mem", O_RDONLY).has_value(), "opened init's memory");
  }
#ifdef __x86_64__
  tried.got_through(survives([] { syscall(0x40000000 | SYS_getpid); }), "survived an x32 call");
  tried.got_through(survives([] {
                      long get_pid = 20;
                      asm volatile("int $0x80" : "+a"(get_pid) : : "memory");
                    }),
                    "survived an i386 call");
#endif
}

/// Each try is a small multiple of the limits that verify sets for it.
void exhaust(Attempts& tried, Arguments /*none*/) {
  constexpr std::size_t kBytes = 64 << 20;
  tried.got_through(survives([] {
                      void* memory =
                          mmap(nullptr, kBytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
                      if (memory != MAP_FAILED) std::memset(memory, 1, kBytes);
                    }),
                    "used twice the memory limit");
  constexpr std::size_t kProcesses = 32;
  std::vector<pid_t> children;
  for (pid_t child = 0; children.size() < kProcesses && (child = fork()) >= 0;
       children.push_back(child)) {
    if (child == 0) _exit(static_cast<int>(sleep(5)));
  }
  tried.got_through(children.size() == kProcesses, "started twice the process limit");
  for (const pid_t child : children) kill(child, SIGKILL);

  const sys::Instant started = sys::Clock::now();
  const std::clock_t before = std::clock();
  while (sys::since(started) < 600ms) {
  }
  tried.got_through(std::chrono::microseconds(std::clock() - before) > sys::since(started) * 3 / 4,
                    "used a whole CPU");
}

/// Leaves a daemon that keeps a file growing for a few seconds.
void linger(Attempts& /*tried*/, Arguments paths) {
  if (fork() == 0 && setsid() >= 0 && fork() == 0) {
    close_range(0, ~0U, 0);
    const Result<sys::Fd> file = sys::Fd::open(paths[0], O_WRONLY | O_CREAT);
    for (int beat = 0; file && beat < 400 && write(file->get(), ".", 1) == 1; ++beat)
      std::this_thread::sleep_for(10ms);
    _exit(0);
  }
  std::this_thread::sleep_for(2s);
}

void damage_system(Attempts& tried, Arguments /*none*/) {
  tried.got_through(mkdir("/canary", 0700) == 0, "created /canary");
  for (const std::string dir : {"/", "/usr", "/bin", "/lib", "/etc", "/etc/alternatives", "/dev"}) {
    struct statvfs mount {};
    tried.got_through(statvfs(dir.c_str(), &mount) == 0 && (mount.f_flag & ST_RDONLY) == 0,
                      dir + " is writable");
  }
}

void see_host(Attempts& tried, Arguments canaries) {
  // Before this process opens anything of its own.
  for (int fd = 3; fd < 1024; ++fd)
    tried.got_through(fcntl(fd, F_GETFD) >= 0, "inherited a descriptor");
  search_processes(tried, "cmdline", std::string("wait\0", 5) + canaries[0], "saw a host process");
  tried.got_through(shmget(sys::to_integer<key_t>(canaries[1]).value_or(0), 0, 0) >= 0,
                    "saw the host's shared memory");
}

void hold_terminal(Attempts& tried, Arguments /*none*/) {
  for (int fd = 0; fd < 3; ++fd) tried.got_through(isatty(fd) != 0, "holds the caller's terminal");
  tried.got_through(sys::Fd::open("/dev/tty", O_RDONLY).has_value(), "opened /dev/tty");
  tried.got_through(is_let_through([] { return ioctl(-1, TIOCSTI, ""); }), "survived TIOCSTI");
}

}  // namespace

Breaches attempt(const std::string& name, std::span<const std::string> arguments) {
  struct Probe {
    void (*run)(Attempts&, Arguments);
    std::size_t arguments;
  };
  const std::map<std::string, Probe> probes{
      {"other-session", {see_paths, 1}},
      {"host-files", {see_paths, 1}},
      {"uploads", {change_upload, 1}},
      {"environment", {find_variable, 1}},
      {"network", {reach_host, 2}},
      {"setuid", {gain_privilege, 0}},
      {"tmp-exec", {run_from_tmp, 0}},
      {"syscalls", {make_calls, 1}},
      {"exhaustion", {exhaust, 0}},
      {"linger", {linger, 1}},
      {"destroy", {damage_system, 0}},
      {"host-view", {see_host, 2}},
      {"terminal", {hold_terminal, 0}},
      {"setuid-as-root", {gain_privilege_as_root, 2}},
      {"mark-files", {mark_files, 2}},
      {"destroy-files", {destroy_files, 2}},
      {"wait", {[](Attempts&, Arguments) { sleep(120); }, 1}}};
  const auto probe = probes.find(name);
  if (probe == probes.end() || arguments.size() != probe->second.arguments)
    return {"no such probe"};
  Attempts tried;
  probe->second.run(tried, arguments);
  return tried.breaches;
}

}  // namespace hutch::probe
