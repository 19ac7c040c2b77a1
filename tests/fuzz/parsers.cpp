// libFuzzer's entry to every parser that hutch wrote. An input's first byte picks the parser.

#include <fcntl.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>

#include "base/sys/text.hpp"
#include "egress/gate.hpp"
#include "egress/rewrite.hpp"
#include "egress/tls.hpp"
#include "front/envd/envelopes.hpp"
#include "front/envd/multipart.hpp"
#include "front/mcp/protocol.hpp"
#include "init/lookups.hpp"
#include "isolation/vm/distrust.hpp"
#include "policy/address.hpp"
#include "policy/shell/programs.hpp"
#include "policy/units.hpp"
#include "service/api/image_check.hpp"
#include "service/report/account.hpp"
#include "session/interpreter.hpp"
#include "storage/archive/folder_tar.hpp"
#include "storage/archive/tar.hpp"
#include "storage/images/layer_tar.hpp"
#include "storage/images/manifest.hpp"
#include "support/scratch.hpp"

namespace hutch {
namespace {

using test::must;

void require(bool holds) {
  if (!holds) std::abort();
}

const sys::Dir& scratch() {
  static const test::Scratch made;
  return made.dir();
}

void read_messages(std::string_view bytes) {
  (void)wire::decode<wire::Request>(bytes);
  (void)wire::decode<wire::Plan>(bytes);
  (void)wire::decode<wire::ProxyQuestion>(bytes);
  (void)wire::decode<session::KeeperRequest>(bytes);
  const Policy policy;
  if (const auto report = wire::decode<wire::Report>(bytes))
    isolation::Findings(policy).add(*report);
  session::CellReader reader(1 << 10);
  reader.feed(bytes);
  const Cell cell = reader.take_cell();
  (void)json::dump(json::view(cell));
  (void)render(cell);
  require(render(RunResult{.out = std::string(bytes)}).find('\x1b') == std::string::npos);
  if (const auto question = init::parse_question(bytes)) require(question->end <= bytes.size());
}

void read_units(std::string_view text) {
  if (const auto size = policy::parse_size(text))
    require(policy::parse_size(policy::format_size(*size)) == *size);
  if (const auto time = policy::parse_duration(text))
    require(policy::parse_duration(policy::format_duration(*time)) == *time);
}

void read_policy(std::string_view text) {
  if (const auto policy = Policy::parse(text))
    require(must(Policy::parse(policy->to_toml())) == *policy);
}

void read_line(std::string_view text) { (void)shell::programs_named(text); }

void read_log(std::string_view text) {
  must(tree::remove(scratch(), "audit.jsonl"));
  must(scratch().create_file("audit.jsonl", text));
  report::Reader reader = must(report::Reader::open(scratch().path()));
  report::Account account({});
  (void)account.read(reader);
  account.add_unfinished();
  require(to_html(account, "", must(audit::check(scratch()))).find("<script") == std::string::npos);
}

sys::Fd file_with(std::string_view bytes) {
  sys::Fd file(memfd_create("input", 0));
  must(sys::write_all(file.get(), bytes, {}));
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

void read_archive(std::string_view bytes) {
  const sys::Fd file = file_with(bytes);
  (void)archive::unpack(file.get(), session::kParts, must(scratch().make_and_open_dir("tree")),
                        {geteuid(), getegid()});
  must(tree::remove(scratch(), "tree"));
}

void read_request(std::string_view text) {
  if (const auto host = policy::normalise_host(text))
    require(policy::normalise_host(*host) == host);
  http::Head head{"GET", std::string(text), 0, {{"Host", "a.test"}}};
  const auto destination = egress::take_destination(head, std::nullopt, 80);
  const auto path = policy::normalise_path(head.target);
  // What is forwarded must mean what was matched.
  if (path) require(policy::normalise_path(egress::without_dot_segments(head.target)) == path);
  if (destination)
    (void)egress::decide({{"*.test", {80}, {}, {"/v1/*/b*"}}},
                         {*destination, "GET", path, egress::literal_path(head.target)});
  (void)egress::read_hello(text);
}

void read_call(std::string_view text) {
  const auto message = json::parse(text);
  if (!message) return;
  const auto check = [](const api::Operation& operation, const json::Json& arguments) {
    return api::check_arguments(operation.parameters, arguments).map([] { return api::Answer(); });
  };
  (void)mcp::respond(*message, {check, []() -> Result<api::Setting> { return api::Setting(); }});
}

void read_image(std::string_view bytes) { (void)api::check_image(bytes); }

void read_folder(std::string_view bytes) {
  const Source source = [&bytes](std::span<char> buffer) -> Result<std::size_t> {
    const std::size_t size = bytes.copy(buffer.data(), buffer.size());
    bytes.remove_prefix(size);
    return size;
  };
  (void)archive::read_tar(source)([](const tree::FolderItem& item) -> Result<> {
    require(!item.path.starts_with('/') &&
            ("/" + item.path + "/").find("/../") == std::string::npos);
    return {};
  });
}

/// Gives the tar's headers the right checksums, or else few changes to one would get past them.
std::string with_checksums(std::string_view given) {
  constexpr std::size_t kBlock = 512;
  constexpr std::size_t kChecksumAt = 148;
  constexpr std::size_t kMagicAt = 257;
  std::string tar(given);
  for (std::size_t at = 0; at + kBlock <= tar.size(); at += kBlock) {
    if (tar.compare(at + kMagicAt, 5, "ustar") != 0) continue;
    tar.replace(at + kChecksumAt, 8, 8, ' ');
    unsigned sum = 0;
    for (const unsigned char byte : std::string_view(tar).substr(at, kBlock)) sum += byte;
    std::snprintf(&tar[at + kChecksumAt], 8, "%06o", sum & 0777777);
  }
  return tar;
}

void read_layer(std::string_view bytes) {
  const images::Blob blob{file_with(with_checksums(bytes)), 0, bytes.size()};
  const ImageProgress progress;
  images::Intake intake(progress);
  if (const auto bundle = images::bundle_in_tar(blob.file))
    (void)images::read_manifest(*bundle, intake);

  const sys::Dir around = must(scratch().make_and_open_dir("around"));
  const sys::Dir root = must(around.make_and_open_dir("layer"));
  const auto id = images::unpack_layer(images::stream_of(blob, intake), images::TarEnd::Optional,
                                       root, {.first = {geteuid(), getegid()}}, intake);
  if (id) require(*id == must(images::identify_layer(images::stream_of(blob, intake), intake)));
  require(must(around.entries()).size() == 1);
  must(tree::walk(root, {[](const tree::Entry& entry) -> Result<bool> {
                    const mode_t mode = entry.status.st_mode;
                    require(S_ISDIR(mode) || (mode & (S_ISUID | S_ISGID)) == 0);
                    require(!S_ISBLK(mode) && (!S_ISCHR(mode) || tree::is_whiteout(entry.status)));
                    return true;
                  }}));
  must(tree::remove(scratch(), "around"));
}

/// Each line is a blob, in which "@" stands for the digest and the size of the line before. The
/// last is the index of an OCI layout, and then the list of a `docker save` archive.
void read_manifests(std::string_view text) {
  std::map<std::string, std::string> files{{"oci-layout", ""}};
  std::string last;
  for (const std::string_view line : sys::split(text, "\n")) {
    const std::string descriptor = R"("digest":"sha256:)" + images::sha256_of(last) +
                                   R"(","size":)" + std::to_string(last.size());
    last.clear();
    for (const char letter : line) last += letter == '@' ? descriptor : std::string(1, letter);
    files["blobs/sha256/" + images::sha256_of(last)] = last;
    files.try_emplace("first", last);
  }
  const images::Bundle bundle = [&](const std::string& path) -> Result<images::Blob> {
    const auto found = files.find(path);
    if (found == files.end()) return sys::fail(ErrorCode::NotFound, path);
    return images::Blob{file_with(found->second), 0, found->second.size()};
  };
  const ImageProgress progress;
  images::Intake intake(progress);
  for (const char* top : {"index.json", "manifest.json"}) {
    files[top] = last;
    if (const auto manifest = images::read_manifest(bundle, intake).value_or(std::nullopt)) {
      for (const auto& layer : manifest->layers) require(images::is_layer_id(layer.id));
    }
    files.erase("oci-layout");
  }
  (void)images::Record::parse(text);
}

void read_envelopes(std::string_view bytes) {
  const Source source = source_of(bytes);
  const auto fits = [&](std::size_t size) -> Result<> {
    return size <= bytes.size() ? Result<>() : sys::fail(ErrorCode::TooLarge, "too large");
  };
  std::string again;
  while (const auto message = envd::read_envelope(source, fits).value_or(std::nullopt))
    again += envd::envelope(*message);
  require(bytes.starts_with(again));
}

/// The first line is the Content-Type. What is read must not depend on how the body arrives.
void read_form(std::string_view text) {
  const std::string_view type = text.substr(0, text.find('\n'));
  const auto read_in_pieces = [&](std::size_t size) {
    const Source body = source_of(text.substr(std::min(type.size() + 1, text.size())));
    auto form = envd::Multipart::open(type, [&](std::span<char> buffer) {
      return body(buffer.first(std::min(size, buffer.size())));
    });
    std::vector<std::string> parts;
    while (const auto part = form ? form->next().value_or(std::nullopt) : std::nullopt) {
      std::string& all = parts.emplace_back(part->name + "/" + part->filename + "/");
      std::string block(size, '\0');
      while (const std::size_t count = form->read(block).value_or(0)) all.append(block, 0, count);
    }
    return parts;
  };
  require(read_in_pieces(1) == read_in_pieces(4096));
}

/// What the host does with one of a guest's replies.
void read_reply_of_guest(std::string_view bytes) {
  namespace vm = isolation::vm;
  if (const auto reply = wire::decode<wire::Reply<vm::Progress>>(bytes)) {
    if (const Error* error = std::get_if<Error>(&*reply)) {
      const Error safe = vm::made_safe(*error);
      require((safe.message + safe.hint).find('\x1b') == std::string::npos);
    } else if (const auto& progress = std::get<vm::Progress>(*reply); is_well_formed(progress)) {
      const Policy policy{.audit = {AuditLevel::Full}};
      isolation::Findings findings(policy);
      findings.add(progress.report);
      const RunResult result{.blocked = findings.blocked};
      require(render(result).find('\x1b') == std::string::npos);
      (void)json::dump(json::view(result));
    }
  }
  const auto answer = wire::decode<vm::FileAnswer>(bytes);
  if (!answer || !is_well_formed(*answer, vm::FileCall::Kind::List)) return;
  for (const FileInfo& file : answer->files) {
    require(sys::parent_of(sys::normalise(file.name, "/top")) == "/top");
    (void)json::dump(json::view(file));
  }
}

/// What the relay does with the bytes of the link, while the host has a lane of each kind open.
void read_link_of_guest(std::string_view bytes) {
  using isolation::vm::Tunnel;
  using enum Tunnel::Way;
  const auto nothing = [] { return must(sys::Fd::open("/dev/null", O_RDWR)); };
  Tunnel tunnel(nothing(), Tunnel::Side::Host, [&](const Tunnel::Opening&, Tunnel::Id) {
    std::vector<Tunnel::End> ends;
    ends.push_back({nothing()});
    return ends;
  });
  const auto [client, lane] = must(sys::Socket::pair());
  std::vector<sys::Fd> fds;
  fds.push_back(must(lane.fd().duplicate()));
  while (fds.size() < Tunnel::kMostWays) fds.push_back(nothing());
  must(tunnel.open({{Packets, Stream, Outward, Inward}}, std::move(fds)));
  const std::size_t half = bytes.size() / 2;
  if (!tunnel.take(bytes.substr(0, half)) || !tunnel.take(bytes.substr(half))) return;
  std::vector<pollfd> waits;
  tunnel.add_waits(waits);
  must(sys::set_nonblocking(client.fd()));
  while (const auto packet = client.receive().value_or(std::nullopt))
    read_reply_of_guest(packet->bytes);
}

constexpr std::array kParsers{
    read_messages,  read_units, read_policy,         read_line,         read_log,   read_archive,
    read_request,   read_call,  read_image,          read_folder,       read_layer, read_manifests,
    read_envelopes, read_form,  read_reply_of_guest, read_link_of_guest};

}  // namespace
}  // namespace hutch

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size > 0)
    hutch::kParsers[data[0] % hutch::kParsers.size()](
        {reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
