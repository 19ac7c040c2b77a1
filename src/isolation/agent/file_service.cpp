#include "isolation/agent/file_service.hpp"

namespace hutch::isolation::vm {
namespace {

Result<std::string> next_piece(const sys::Socket& client) {
  return TRY(wire::receive<Piece>(client, "the host")).message.bytes;
}

Result<> send_file(const Files& files, const std::string& path, const sys::Socket& client) {
  const OpenFile file = TRY(files.open(path));
  TRY(wire::reply<FileAnswer>(
      client, FileAnswer{.size = file.size, .stored = file.stored, .identity = file.identity}));
  Piece piece;
  std::uint64_t left = file.size;
  do {
    piece.bytes.resize(std::min<std::uint64_t>(left, Piece::kSize));
    piece.bytes.resize(TRY(file.content(piece.bytes)));
    left -= piece.bytes.size();
    TRY(wire::reply<Piece>(client, piece));
  } while (!piece.bytes.empty());
  return {};
}

/// The first answer waits until the file is known to be writable.
Result<FileAnswer> take_file(const Files& files, const FileCall& call, const sys::Socket& client) {
  std::optional<std::string> piece;
  const Source source = [&](std::span<char> buffer) -> Result<std::size_t> {
    if (!piece) TRY(wire::reply<FileAnswer>(client, FileAnswer{}));
    if (!piece || piece->empty()) piece = TRY(next_piece(client));
    const std::size_t size = piece->copy(buffer.data(), buffer.size());
    piece->erase(0, size);
    return size;
  };
  // The host checks the size.
  const SizeCheck any_size{[](std::uint64_t) { return Result<>(); }};
  TRY(files.write(call.path, source, any_size, call.attributes));
  return FileAnswer{};
}

Result<> append_pieces(const Files& files, const std::string& path, const sys::Socket& client) {
  const Sink sink = TRY(files.create(path));
  while (true) {
    TRY(wire::reply<FileAnswer>(client, FileAnswer{}));
    TRY(sink(TRY(next_piece(client))));
  }
}

Result<FileAnswer> perform(const Files& files, const FileCall& call, const sys::Socket& client) {
  using enum FileCall::Kind;
  const std::string& path = call.path;
  FileAnswer answer;
  switch (call.kind) {
    case Open: TRY(send_file(files, path, client)); break;
    case Write: return take_file(files, call, client);
    case Create: TRY(append_pieces(files, path, client)); break;
    case ReadLink: answer.text = TRY(files.read_link(path)); break;
    case MakeDirectory: TRY(files.make_directory(path)); break;
    case MakeSymlink: TRY(files.make_symlink(path, call.other)); break;
    case List: answer.files = TRY(files.list(path)); break;
    case Stat: answer.files.push_back(TRY(files.stat(path))); break;
    case Examine: answer.files = TRY(files.examine(path, call.depth)); break;
    case Remove: TRY(files.remove(path)); break;
    case Rename: TRY(files.rename(path, call.other)); break;
    case IsNearlyFull: answer.flag = files.is_nearly_full(path); break;
  }
  return answer;
}

}  // namespace

void serve_file_call(const Files& files, const FileCall& call, const sys::Socket& client) {
  const Result<> told = wire::reply(client, perform(files, call, client));
  if (told || told.error().system_error != E2BIG) return;
  (void)wire::reply<FileAnswer>(
      client, sys::fail(ErrorCode::TooLarge, "the listing of " + call.path + " is over 16MiB",
                        "List less of it, or list it with a command."));
}

}  // namespace hutch::isolation::vm
