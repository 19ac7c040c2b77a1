#include "isolation/namespaces/streams.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/sys/clock.hpp"

namespace hutch::isolation::namespaces {
namespace {

constexpr std::size_t kPipeBlock = 64 << 10;
constexpr int kLargePipe = 1 << 20;

bool is_same_file(int one, int other) {
  struct stat first {};
  struct stat second {};
  return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_ino == second.st_ino &&
         first.st_dev == second.st_dev;
}

bool is_pipe(int fd) {
  struct stat status {};
  return fd >= 0 && fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

/// Also true if a write would fail at once.
bool has_room(int fd, sys::Instant deadline) {
  pollfd entry{fd, POLLOUT, 0};
  return sys::retry([&] { return poll(&entry, 1, sys::poll_timeout(deadline)); }) != 0;
}

/// The caller's descriptor may be non-blocking.
bool deliver(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR && !(errno == EAGAIN && has_room(fd, sys::kNever)))
      return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

/// So that the command can reopen it as /dev/stdout.
Result<> give_to(const sys::Fd& fd, sys::Owner user) {
  if (user.uid == geteuid()) return {};
  return sys::check(fchown(fd.get(), user.uid, user.gid), "hand a stream to the sandbox's user");
}

bool is_all_input_given(const Command& command) {
  return !command.keep_input_open && command.input_fd < 0;
}

}  // namespace

Result<std::array<int, 3>> Streams::open(const Command& command, const Guest& guest) {
  std::array<int, 3> far{};
  if (command.terminal) {
    far.fill(TRY(open_terminal(*command.terminal, guest)));
    serve(command);
    return far;
  }
  far = TRY(open_pipes(command, guest.user()));
  if (far[0] < 0)
    far[0] = far_ends_.emplace_back(TRY(guest.files().open_own("/dev/null", O_RDONLY))).get();
  return far;
}

Result<std::array<int, 3>> Streams::open_pipes(const Command& command, sys::Owner user) {
  terminal_ = command.terminal.has_value();
  splices_ = {is_pipe(command.output_fd), is_pipe(command.error_fd)};
  std::array<int, 3> far{-1};
  if (terminal_ || !is_all_input_given(command) || !command.input.empty())
    far[0] = TRY(open_pipe(kInput, user));
  far[1] = TRY(open_pipe(kOutput, user));
  // One pipe keeps the two in order.
  const bool joined =
      terminal_ || (command.output_fd >= 0 && is_same_file(command.output_fd, command.error_fd));
  far[2] = joined ? far[1] : TRY(open_pipe(kErrors, user));
  serve(command);
  return far;
}

void Streams::serve(const Command& command) {
  source_ = command.input_fd;
  destinations_ = {command.output_fd, command.error_fd};
  write(command.input);
  if (is_all_input_given(command)) close_input();
}

Result<int> Streams::open_pipe(End end, sys::Owner user) {
  sys::Pipe pipe = TRY(sys::Pipe::make());
  TRY(give_to(pipe.reader, user));
  ends_[end] = std::move(end == kInput ? pipe.writer : pipe.reader);
  TRY(sys::set_nonblocking(ends_[end]));
  if (end != kInput) return far_ends_.emplace_back(std::move(pipe.writer)).get();
  ends_[kInputReader] = std::move(pipe.reader);
  return ends_[kInputReader].get();
}

Result<int> Streams::open_terminal(TerminalSize size, const Guest& guest) {
  constexpr int kFlags = O_RDWR | O_NOCTTY;
  // The strict profile has no /dev/pts. A new terminal of the host's is just as private.
  const Result<sys::Fd> own = guest.files().open_own("/dev/pts", O_PATH);
  ends_[kOutput] = TRY(own ? guest.files().open_own("/dev/pts/ptmx", kFlags | O_NONBLOCK)
                           : sys::Fd::open("/dev/ptmx", kFlags | O_NONBLOCK));
  const int master = ends_[kOutput].get();
  int locked = 0;
  TRY(sys::check(ioctl(master, TIOCSPTLCK, &locked), "unlock a terminal"));
  far_ends_.push_back(
      TRY(sys::Fd::adopt(ioctl(master, TIOCGPTPEER, kFlags | O_CLOEXEC), "open a terminal")));
  TRY(give_to(far_ends_.back(), guest.user()));
  ends_[kInput] = TRY(ends_[kOutput].duplicate());
  terminal_ = true;
  resize(size);
  return far_ends_.back().get();
}

void Streams::add_waits(std::vector<pollfd>& waits) const {
  const bool has_unsent = !unsent().empty();
  waits.push_back({has_unsent ? ends_[kInput].get() : -1, POLLOUT, 0});
  waits.push_back({has_unsent ? -1 : source_, POLLIN, 0});
  for (const std::size_t index : {0, 1}) {
    waits.push_back(stalled_[index] ? pollfd{destinations_[index], POLLOUT, 0}
                                    : pollfd{held_ ? -1 : ends_[kOutput + index].get(), POLLIN, 0});
  }
}

void Streams::pump(std::span<const pollfd> waits, const Receiver& receiver) {
  if (waits[0].revents != 0) send_input();
  if (waits[1].revents != 0) read_source();
  for (const std::size_t index : {0, 1}) {
    if (waits[2 + index].revents == 0) continue;
    // A reader that has stalled must not hold up the watchdog, which runs on this thread.
    stalled_[index] = destinations_[index] >= 0 && !has_room(destinations_[index], {});
    if (!stalled_[index]) take_output(static_cast<Stream>(index), receiver);
  }
}

void Streams::drain(const Receiver& receiver) {
  for (const Stream stream : {Stream::Stdout, Stream::Stderr}) {
    // No more than a pipe holds: another command's process may have it, and write for ever.
    for (std::size_t total = 0; total < kLargePipe;) {
      const std::size_t count = take_output(stream, receiver);
      if (count == 0) break;
      total += count;
    }
  }
}

std::size_t Streams::take_output(Stream stream, const Receiver& receiver) {
  const auto index = static_cast<std::size_t>(stream);
  sys::Fd& pipe = ends_[kOutput + index];
  const int destination = destinations_[index];
  if (!pipe) return 0;
  ssize_t count = -1;
  if (splices_[index]) {
    count = splice(pipe.get(), nullptr, destination, nullptr, kLargePipe, SPLICE_F_NONBLOCK);
  }
  if (count < 0) {
    std::array<char, kPipeBlock> block;
    count = sys::retry([&] { return read(pipe.get(), block.data(), block.size()); });
    if (count < 0 && errno == EAGAIN) return 0;
    const std::string_view bytes(block.data(), std::max<ssize_t>(count, 0));
    if (count > 0 && destination < 0) receiver(stream, bytes);
    // When the caller's reader has gone, the command gets the SIGPIPE that it would have had.
    if (destination >= 0 && !deliver(destination, bytes)) {
      if (errno != EPIPE && errno != ECONNRESET)
        delivered_ = sys::fail_errno("write the command's output");
      count = 0;
      taken_[index] = kAll;
    }
  }
  if (count > 0) taken_[index] += count;
  if (count <= 0) pipe.close();
  if (count >= static_cast<ssize_t>(kPipeBlock) && !std::exchange(enlarged_[index], true)) {
    fcntl(pipe.get(), F_SETPIPE_SZ, kLargePipe);
    // Otherwise this process would wake for each 64 KiB that the reader takes.
    if (splices_[index] && fcntl(destination, F_GETPIPE_SZ) < kLargePipe)
      fcntl(destination, F_SETPIPE_SZ, kLargePipe);
  }
  return std::max<ssize_t>(count, 0);
}

void Streams::read_source() {
  std::array<char, kPipeBlock> block;
  const ssize_t count = read(source_, block.data(), block.size());
  if (count > 0) return write({block.data(), static_cast<std::size_t>(count)});
  if (count == 0 || (errno != EINTR && errno != EAGAIN)) close_input();
}

void Streams::write(std::string_view bytes) {
  if (closing_ || !ends_[kInput] || bytes.empty()) return;
  in_a_line_ = !bytes.ends_with('\n');
  unsent_.erase(0, std::exchange(sent_, 0)).append(bytes);
  send_input();
}

void Streams::close_input() {
  // After part of a line, a first Ctrl-D only sends that part.
  if (terminal_) write(in_a_line_ ? "\x04\x04" : "\x04");
  source_ = -1;
  closing_ = true;
  send_input();
}

void Streams::send_input() {
  if (!unsent().empty()) {
    const ssize_t count = ::write(ends_[kInput].get(), unsent().data(), unsent().size());
    if (count >= 0) sent_ += count;
    if (count < 0 && errno != EAGAIN && errno != EINTR) sent_ = unsent_.size();
  }
  // What has been read of a large input is not kept in memory.
  if (unsent_.capacity() > 2 * kPipeBlock && unsent().size() < unsent_.capacity() / 3) {
    std::string(unsent()).swap(unsent_);
    sent_ = 0;
  }
  if (closing_ && unsent().empty()) ends_[kInput].close();
}

void Streams::resize(TerminalSize size) const {
  if (terminal_ && resizer_) return resizer_(size);
  const winsize window{.ws_row = size.rows, .ws_col = size.columns};
  if (terminal_) ioctl(ends_[kOutput].get(), TIOCSWINSZ, &window);
}

}  // namespace hutch::isolation::namespaces
