#include "storage/images/skopeo.hpp"

#include <arpa/inet.h>
#include <unistd.h>

#include <csignal>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"

namespace hutch::images {
namespace {

constexpr std::string_view kRegistryTransport = "docker://";

/// As with Docker, a registry on this machine needs no TLS.
bool is_on_loopback(const Reference& reference) {
  const std::size_t slash = reference.rest.find('/');
  if (reference.transport != kRegistryTransport || slash == std::string::npos) return false;
  const std::string host = reference.rest.substr(0, std::min(slash, reference.rest.find(':')));
  in_addr address{};
  return host == "localhost" || (inet_pton(AF_INET, host.c_str(), &address) == 1 &&
                                 ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

Result<std::vector<std::string>> skopeo_command(const Reference& reference,
                                                const sys::Dir& temporary, const sys::Dir& target) {
  const Result<std::string> program = sys::find_tool("skopeo");
  if (!program) {
    return sys::fail(ErrorCode::HostNotReady, program.error().message,
                     "Install it with `apt install skopeo` or `dnf install skopeo`. Without it, "
                     "`hutch image import` takes the archive that `docker save` writes.");
  }
  std::vector<std::string> argv{*program, "--tmpdir=" + temporary.path()};
  // Podman reads this variable, but older releases of skopeo do not.
  if (const std::string path = sys::own_variable("CONTAINERS_REGISTRIES_CONF"); !path.empty())
    argv.push_back("--registries-conf=" + path);
  argv.insert(argv.end(), {"copy", "--quiet"});
  // Nor do they read this one, which is how rootless Docker is found.
  if (const std::string address = sys::own_variable("DOCKER_HOST"); !address.empty())
    argv.push_back("--src-daemon-host=" + address);
  if (is_on_loopback(reference)) argv.emplace_back("--src-tls-verify=false");
  argv.insert(argv.end(), {"--", reference.transport + reference.rest, "dir:" + target.path()});
  return argv;
}

/// Its last words are a line of the form `time="..." level=fatal msg="..."`.
sys::Failure skopeo_failure(std::string_view output, int status) {
  constexpr std::string_view kMessage = "level=fatal msg=\"";
  std::string why(sys::trim(output));
  if (const std::size_t at = why.rfind(kMessage); at != std::string::npos) {
    why.erase(0, at + kMessage.size());
    if (why.ends_with('"')) why.pop_back();
    if (why.ends_with("\\n")) why.resize(why.size() - 2);
    std::erase(why, '\\');
  }
  if (why.empty()) why = "it ended with the status " + std::to_string(status);
  const auto says = [lowered = sys::lower(why)](std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(phrases, [&](std::string_view phrase) {
      return lowered.find(phrase) != std::string::npos;
    });
  };
  const std::string message = "skopeo failed: " + sys::printable(why);
  if (says({"unauthorized", "authentication required", "access to the resource is denied"})) {
    return sys::fail(ErrorCode::PermissionDenied, message,
                     "Check the name. If the image is private, use `skopeo login REGISTRY` first.");
  }
  if (says({"manifest unknown", "name unknown"})) return sys::fail(ErrorCode::NotFound, message);
  if (says({"invalid reference format", "invalid source name"}))
    return sys::fail(ErrorCode::InvalidArgument, message);
  if (says({"digest did not match", "no image found in"})) return bad_image(message);
  if (says({"no space left"})) return sys::fail(ErrorCode::NoSpace, message);
  return sys::fail(
      ErrorCode::SystemError, message,
      says({"http response to https client", "x509:"})
          ? "For a registry with its own authority or without TLS, see importing.md in "
            "hutch's docs."
          : "");
}

/// Waits until skopeo has closed its output, and gives the end of that.
Result<std::string> follow_download(const sys::Fd& output, const sys::Dir& scratch,
                                    Intake& intake) {
  constexpr std::chrono::milliseconds kBetweenLooks{100};
  constexpr std::size_t kKept = 4096;
  std::string text;
  for (std::uint64_t counted = 0;;) {
    if (sys::wait_readable(output.get(), sys::Clock::now() + kBetweenLooks)) {
      std::array<char, kKept> piece;
      const ssize_t size =
          sys::retry([&] { return read(output.get(), piece.data(), piece.size()); });
      TRY(sys::check(size, "read skopeo's output"));
      if (size == 0) return text;
      text.append(piece.data(), size);
      text.erase(0, text.size() - std::min(text.size(), kKept));
    }
    const std::uint64_t bytes =
        std::max(counted, tree::measure(scratch).value_or(tree::Space()).bytes);
    TRY(intake.check_room(bytes));
    TRY(intake.advance(bytes - std::exchange(counted, bytes)));
  }
}

}  // namespace

Result<Reference> Reference::parse(const std::string& text) {
  Reference reference{std::string(kRegistryTransport), text};
  for (const std::string transport : {"docker://", "docker-daemon:", "containers-storage:", "oci:",
                                      "oci-archive:", "docker-archive:", "dir:"}) {
    if (text.starts_with(transport)) reference = {transport, text.substr(transport.size())};
  }
  const std::string& rest = reference.rest;
  const bool is_plain = !rest.empty() && rest.find('\0') == std::string::npos;
  if (is_plain && (reference.transport != kRegistryTransport ||
                   (check_name(rest.substr(0, 1)) && rest.find("://") == std::string::npos))) {
    return reference;
  }
  return sys::fail(
      ErrorCode::InvalidArgument, "that is not a reference to an image",
      "Write it like debian:13, registry.example.com/team/task:v1 or "
      "docker-daemon:task:latest. For a file or a directory, use `hutch image import`.");
}

Result<sys::Dir> download(const Reference& reference, const sys::Dir& scratch, Intake& intake) {
  const sys::Dir temporary = TRY(scratch.make_and_open_dir("temporary"));
  sys::Dir target = TRY(scratch.make_and_open_dir("download"));
  sys::Pipe output = TRY(sys::Pipe::make());
  sys::Child::Options options;
  options.argv = TRY(skopeo_command(reference, temporary, target));
  // Credentials, proxies and the engines' sockets are all found through the caller's variables.
  for (char** variable = environ; *variable != nullptr; ++variable)
    options.environment.emplace_back(*variable);
  options.fds = {-1, output.writer.get(), output.writer.get()};

  intake.begin("downloading " + sys::printable(reference.rest));
  sys::Child skopeo = TRY(sys::Child::spawn(options));
  output.writer.close();
  const Result<std::string> said = follow_download(output.reader, scratch, intake);
  // Its group also has the credential helpers, and the copy of itself that reads Podman's store.
  if (!said) kill(-skopeo.pid(), SIGKILL);
  const int status = skopeo.wait();
  if (!said) return sys::Failure(said.error());
  // If the caller's own handler has reaped it, the manifest tells, since it is written last.
  if (status > 0 || !target.status("manifest.json")) return skopeo_failure(*said, status);
  return target;
}

}  // namespace hutch::images
