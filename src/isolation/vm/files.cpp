#include "isolation/vm/files.hpp"

#include <fcntl.h>

#include "base/sys/text.hpp"
#include "base/sys/transfer.hpp"
#include "isolation/vm/distrust.hpp"

namespace hutch::isolation::vm {
namespace {

using Call = FileCall::Kind;

/// A call that has a file's content to carry. It does not rely on the `Files` that made it.
class Transfer {
 public:
  /// Gives it once the agent has opened the file.
  static Result<std::shared_ptr<Transfer>> begin(const Link& link, const FileCall& call) {
    sys::Socket relay(TRY(link.relay().fd().duplicate()));
    auto transfer = std::make_shared<Transfer>(Link(link.box(), std::move(relay)));
    transfer->lane_ = TRY(link.request(call));
    transfer->lane_.limit_sending();
    transfer->opened_ = TRY(link.receive<FileAnswer>(transfer->lane_));
    return transfer;
  }

  explicit Transfer(Link link) : link_(std::move(link)) {}

  [[nodiscard]] const FileAnswer& opened() const { return opened_; }

  Result<std::size_t> read(std::span<char> buffer) {
    if (piece_.empty() && !has_ended_) {
      // A caller would begin again after `stopped()`, and so get the first bytes twice.
      piece_ = TRY(receive<Piece>().map_error([](const Error& error) {
                 return is_stop(error) ? Error{error.code, error.message, error.hint} : error;
               })).bytes;
      has_ended_ = piece_.empty();
      received_ += piece_.size();
      allow_for(piece_.size());
      if (received_ > opened_.size) return link_.punish();
    }
    const std::size_t size = piece_.copy(buffer.data(), buffer.size());
    piece_.erase(0, size);
    return size;
  }

  /// With `awaits`, it waits for the answer to each piece.
  Result<> write(std::string_view bytes, bool awaits) {
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), Piece::kSize)))
      TRY(send(Piece{std::string(bytes.substr(0, Piece::kSize))}, awaits));
    return {};
  }

  Result<> send(const Piece& piece, bool awaits) {
    allow_for(Piece::kSize);
    // If the agent has given up, its answer says why.
    const sys::Instant began = sys::Clock::now();
    const Result<> sent = lane_.send(wire::encode(piece));
    patience_ -= sys::Clock::now() - began;
    if (sent && !awaits && patience_.count() > 0) return {};
    const Result<FileAnswer> answer = receive<FileAnswer>();
    if (answer) return sent;
    return is_stop(answer.error()) ? stopped_during_write() : sys::Failure(answer.error());
  }

 private:
  /// A guest has to keep up 64 KiB a second, or it could hold the caller with a trickle.
  void allow_for(std::size_t bytes) {
    const std::chrono::microseconds earned(bytes * 1'000'000 / (64 << 10));
    patience_ = std::min<sys::Clock::duration>(patience_ + earned, Link::kPatience);
  }

  template <class Message>
  Result<Message> receive() {
    if (patience_.count() <= 0)
      return sys::fail_errno("wait for the virtual machine to carry a file", {}, ETIMEDOUT);
    const sys::Instant began = sys::Clock::now();
    Result<Message> message =
        link_.receive<Message>(lane_, std::chrono::ceil<std::chrono::milliseconds>(patience_));
    patience_ -= sys::Clock::now() - began;
    return message;
  }

  Link link_;
  sys::Clock::duration patience_ = Link::kPatience;
  sys::Socket lane_;
  FileAnswer opened_;
  std::string piece_;
  std::uint64_t received_ = 0;
  bool has_ended_ = false;
};

}  // namespace

bool Files::leads_to_guest(const std::string& path) const {
  constexpr int kMostLinks = 40;
  std::string reached = "/";
  std::string rest = path;
  for (int links = 0; !rest.empty() && links <= kMostLinks;) {
    const std::size_t slash = std::min(rest.find('/'), rest.size());
    const std::string next = sys::normalise(rest.substr(0, slash), reached);
    rest.erase(0, slash + 1);
    if (sys::contains(kGuestsOwn, next)) return true;
    Result<sys::Fd> found = host_.open_own(next, O_PATH | O_NOFOLLOW);
    if (!found) return false;
    const Result<std::string> target = sys::Dir(*std::move(found), next).read_link("");
    if (!target) {
      reached = next;
      continue;
    }
    ++links;
    if (target->starts_with('/')) reached = "/";
    rest.insert(0, *target + "/");
  }
  return false;
}

Result<FileAnswer> Files::ask(const FileCall& call) const {
  FileAnswer answer = TRY(link_.ask<FileAnswer>(call));
  if (!is_well_formed(answer, call.kind)) return link_.punish();
  return answer;
}

Result<> Files::tell(const FileCall& call) const {
  TRY(ask(call));
  return {};
}

Result<std::uint64_t> Files::read(const std::string& path, const Sink& sink) const {
  if (!leads_to_guest(path)) return host_.read(path, sink);
  return sys::pour(TRY(open(path)).content, sink);
}

Result<OpenFile> Files::open(const std::string& path) const {
  if (!leads_to_guest(path)) return host_.open(path);
  const auto transfer = TRY(Transfer::begin(link_, {Call::Open, path}));
  const FileAnswer& file = transfer->opened();
  if (file.size > largest_) return sys::fail_errno("read", path, EFBIG);
  return OpenFile{file.size, std::min(file.stored, largest_), file.identity,
                  [transfer](std::span<char> buffer) { return transfer->read(buffer); }, true};
}

Result<std::uint64_t> Files::write(const std::string& path, const Source& source,
                                   const SizeCheck& fits, const Attributes& attributes) const {
  if (!leads_to_guest(path)) return host_.write(path, source, fits, attributes);
  const auto transfer =
      TRY(Transfer::begin(link_, {.kind = Call::Write, .path = path, .attributes = attributes}));
  std::uint64_t total = 0;
  TRY(sys::pour(source, [&](std::string_view bytes) {
    return fits.while_writing(total += bytes.size()).and_then([&] {
      return transfer->write(bytes, false);
    });
  }));
  const sys::Fd lock = fits.when_whole ? TRY(fits.when_whole(total)) : sys::Fd();
  TRY(transfer->send({}, true));
  return total;
}

Result<Sink> Files::create(const std::string& path) const {
  if (!leads_to_guest(path)) return host_.create(path);
  const auto transfer = TRY(Transfer::begin(link_, {Call::Create, path}));
  return [transfer](std::string_view bytes) { return transfer->write(bytes, true); };
}

Result<std::string> Files::read_link(const std::string& path) const {
  if (!leads_to_guest(sys::parent_of(path))) return host_.read_link(path);
  return TRY(ask({Call::ReadLink, path})).text;
}

Result<> Files::make_directory(const std::string& path) const {
  return leads_to_guest(path) ? tell({Call::MakeDirectory, path}) : host_.make_directory(path);
}

Result<> Files::make_symlink(const std::string& path, const std::string& target) const {
  return leads_to_guest(path) ? tell({Call::MakeSymlink, path, target})
                              : host_.make_symlink(path, target);
}

Result<std::vector<FileInfo>> Files::list(const std::string& path) const {
  if (!leads_to_guest(path)) return host_.list(path);
  return TRY(ask({Call::List, path})).files;
}

Result<FileInfo> Files::stat(const std::string& path) const {
  if (!leads_to_guest(path)) return host_.stat(path);
  return TRY(ask({Call::Stat, path})).files.front();
}

Result<std::vector<FileInfo>> Files::examine(const std::string& path, std::uint32_t depth) const {
  if (!leads_to_guest(path) && sys::normalise(path) != "/") return host_.examine(path, depth);
  std::vector<FileInfo> files =
      TRY(ask({.kind = Call::Examine, .path = path, .depth = depth})).files;
  if (depth == 0 && files.size() != 1) return link_.punish();
  return files;
}

Result<> Files::remove(const std::string& path) const {
  return leads_to_guest(path) ? tell({Call::Remove, path}) : host_.remove(path);
}

Result<> Files::rename(const std::string& from, const std::string& to) const {
  return leads_to_guest(from) || leads_to_guest(to) ? tell({Call::Rename, from, to})
                                                    : host_.rename(from, to);
}

// The answer only explains a failure, and a keeper may be waiting for it.
bool Files::is_nearly_full(const std::string& path) const {
  if (!leads_to_guest(path)) return host_.is_nearly_full(path);
  const Result<FileAnswer> answer =
      link_.ask<FileAnswer>(FileCall{Call::IsNearlyFull, path}, std::chrono::seconds(2));
  return answer && answer->flag;
}

}  // namespace hutch::isolation::vm
