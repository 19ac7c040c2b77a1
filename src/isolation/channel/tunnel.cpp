#include "isolation/channel/tunnel.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace hutch::isolation::vm {
namespace {

using Kind = Tunnel::Header::Kind;

/// The guest numbers its lanes from here, and the host from 0.
constexpr Tunnel::Id kFirstOfGuest = Tunnel::Id{1} << 62;

/// In a lane, each packet comes after its size.
using PacketSize = std::uint32_t;

sys::Failure broken(const char* rule) {
  return sys::fail(ErrorCode::SandboxFailed, std::string("its channel carried ") + rule);
}

bool would_block(int number) { return number == EAGAIN || number == EINTR; }

}  // namespace

Tunnel::Tunnel(sys::Fd link, Side side, Acceptor accept)
    : link_(std::move(link)),
      side_(side),
      accept_(std::move(accept)),
      next_(side == Side::Host ? 0 : kFirstOfGuest),
      next_of_other_(side == Side::Host ? kFirstOfGuest : 0) {}

Result<> Tunnel::open(const Opening& opening, std::vector<sys::Fd> fds) {
  if (fds.size() != opening.ways.size() || fds.size() > kMostWays)
    return sys::fail_errno("open lanes to the other kernel", {}, EBADF);
  send(next_, Kind::Open, wire::encode(opening));
  for (std::size_t index = 0; index < fds.size(); ++index)
    add(next_++, opening.ways[index], true, {std::move(fds[index])});
  return {};
}

void Tunnel::add(Id id, Way way, bool is_opener, End end) {
  const bool is_usable = end.fd && sys::set_nonblocking(end.fd);
  Lane& lane = lanes_[id];
  lane.end = sys::Socket(std::move(end.fd));
  lane.taken = std::move(end.taken);
  lane.has_packets = way == Way::Packets;
  lane.owes_finish = way != (is_opener ? Way::Inward : Way::Outward);
  lane.reads = lane.owes_finish && is_usable;
  lane.writes = way != (is_opener ? Way::Outward : Way::Inward);
  if (!is_usable) stop_writing(id, lane);
}

void Tunnel::send(Id id, Kind kind, std::string_view bytes) {
  const Header header{id, kind, static_cast<std::uint32_t>(bytes.size())};
  unsent_.append(reinterpret_cast<const char*>(&header), sizeof header).append(bytes);
}

void Tunnel::drain(Id id) {
  // No more than a pipe holds: another command's process may have it, and write for ever.
  constexpr std::size_t kLargestPipe = 1 << 20;
  const auto found = lanes_.find(id);
  if (found == lanes_.end()) return;
  Lane& lane = found->second;
  const std::size_t most = lane.outgoing.size() + kLargestPipe;
  while (lane.reads && lane.outgoing.size() < most && read_end(lane)) {
  }
}

void Tunnel::close(Id id) {
  const auto found = lanes_.find(id);
  if (found == lanes_.end()) return;
  found->second.reads = false;
  stop_writing(id, found->second);
  found->second.end = {};
}

void Tunnel::tell_all(std::string_view packet) {
  for (const auto& [id, lane] : lanes_) {
    if (lane.has_packets && lane.writes) (void)lane.end.send(packet);
  }
}

void Tunnel::add_waits(std::vector<pollfd>& waits) {
  forward();
  waits.push_back({link_.get(), static_cast<short>(POLLIN | (unsent_.empty() ? 0 : POLLOUT)), 0});
  waiting_.clear();
  for (const auto& [id, lane] : lanes_) {
    const int events =
        (lane.reads && lane.outgoing.empty() ? POLLIN : 0) | (lane.is_blocked ? POLLOUT : 0);
    // With no events, a wait still tells of a reader that has gone.
    if (events == 0 && (lane.reads || !lane.writes)) continue;
    waits.push_back({lane.end.get(), static_cast<short>(events), 0});
    waiting_.push_back(id);
  }
}

Result<> Tunnel::advance(std::span<const pollfd> waits) {
  for (std::size_t index = 0; index < waiting_.size(); ++index) {
    const pollfd& wait = waits[1 + index];
    const auto found = lanes_.find(waiting_[index]);
    if (wait.revents == 0 || found == lanes_.end()) continue;
    auto& [id, lane] = *found;
    if (lane.reads && (wait.events & POLLIN) != 0) read_end(lane);
    if (lane.is_blocked) deliver(id, lane);
    if (!lane.reads && (wait.revents & (POLLERR | POLLHUP)) != 0) stop_writing(id, lane);
  }
  if ((waits[0].revents & ~POLLOUT) != 0) TRY(read_link());
  forward();
  return write_link();
}

Result<> Tunnel::read_link() {
  // A guest's port gives one page at a time.
  std::array<char, kPiece> block;
  for (std::size_t total = 0; total < kWindow;) {
    const ssize_t count = read(link_.get(), block.data(), block.size());
    if (count < 0 && would_block(errno)) break;
    if (count <= 0) return sys::fail_errno("read the channel", {}, EPIPE);
    TRY(take({block.data(), static_cast<std::size_t>(count)}));
    total += count;
  }
  return {};
}

Result<> Tunnel::write_link() {
  std::size_t done = 0;
  while (done < unsent_.size()) {
    const ssize_t count = write(link_.get(), &unsent_[done], unsent_.size() - done);
    if (count == 0 || (count < 0 && would_block(errno))) break;
    if (count < 0) return sys::fail_errno("write to the channel", {}, EPIPE);
    done += count;
  }
  unsent_.erase(0, done);
  return {};
}

Result<> Tunnel::take(std::string_view bytes) {
  // Only the host sends large requests.
  const std::size_t largest = side_ == Side::Host ? kPiece : sys::Socket::kMaxBytes;
  std::string_view rest = unread_.append(bytes);
  while (rest.size() >= sizeof(Header)) {
    Header header;
    std::memcpy(&header, rest.data(), sizeof header);
    const std::size_t size = header.kind == Kind::Credit ? 0 : header.size;
    if (size > largest) return broken("a piece that was too large");
    if (rest.size() < sizeof header + size) break;
    TRY(act_on(header, rest.substr(sizeof header, size)));
    rest.remove_prefix(sizeof header + size);
  }
  unread_.erase(0, unread_.size() - rest.size());
  if (unsent_.size() > 2 * sys::Socket::kMaxBytes) return broken("requests, but took no answers");
  return {};
}

Result<> Tunnel::act_on(const Header& header, std::string_view bytes) {
  if (header.kind == Kind::Open) return accept(header.lane, bytes);
  if (header.kind > Kind::Refuse) return broken("a piece of an unknown kind");
  // The lane may have ended on this side while the piece was on its way.
  const auto found = lanes_.find(header.lane);
  if (found == lanes_.end()) return {};
  auto& [id, lane] = *found;
  if (header.kind == Kind::Credit) {
    lane.credit += header.size;
    if (lane.credit > kWindow) return broken("credit for bytes that were never sent");
  } else if (header.kind == Kind::Refuse) {
    lane.reads = lane.owes_finish = false;
    lane.outgoing.clear();
    shutdown(lane.end.get(), SHUT_RD);
  } else if (lane.writes) {
    lane.is_finished |= header.kind == Kind::Finish;
    lane.owed += bytes.size();
    if (lane.owed > kWindow) return broken("more than its window allows");
    lane.incoming += bytes;
    if (!lane.is_blocked) deliver(id, lane);
  }
  return {};
}

Result<> Tunnel::accept(Id first, std::string_view bytes) {
  const Result<Opening> opening = wire::decode<Opening>(bytes);
  const auto is_known = [](Way way) { return way <= Way::Inward; };
  if (!opening || first != next_of_other_ || opening->ways.size() > kMostWays ||
      !std::ranges::all_of(opening->ways, is_known))
    return broken("a malformed request");
  next_of_other_ += opening->ways.size();
  const auto of_guest = std::distance(lanes_.lower_bound(kFirstOfGuest), lanes_.end());
  const bool has_room = side_ == Side::Guest || std::cmp_less(of_guest, kMostLanesOfGuest);
  std::vector<End> ends = has_room ? accept_(*opening, first) : std::vector<End>();
  ends.resize(opening->ways.size());
  for (std::size_t index = 0; index < ends.size(); ++index)
    add(first + index, opening->ways[index], false, std::move(ends[index]));
  return {};
}

bool Tunnel::read_end(Lane& lane) {
  if (lane.has_packets) {
    const Result<std::optional<sys::Packet>> packet = lane.end.receive();
    if (!packet && would_block(packet.error().system_error)) return false;
    lane.reads = packet && packet->has_value();
    if (!lane.reads) return false;
    const std::string& bytes = (*packet)->bytes;
    lane.outgoing += wire::encode(static_cast<PacketSize>(bytes.size())) + bytes;
    return true;
  }
  std::array<char, kPiece> block;
  const ssize_t count = read(lane.end.get(), block.data(), block.size());
  if (count < 0 && would_block(errno)) return false;
  lane.reads = count > 0;
  if (!lane.reads) return false;
  lane.outgoing.append(block.data(), count);
  if (lane.taken) *lane.taken += count;
  return true;
}

/// Gives how much of `bytes` it has used, which is 0 if they are only part of a packet.
Result<std::size_t> Tunnel::write_end(const Lane& lane, std::string_view bytes) {
  if (!lane.has_packets) {
    const ssize_t count = write(lane.end.get(), bytes.data(), bytes.size());
    TRY(sys::check(count, "write"));
    return count;
  }
  PacketSize size = 0;
  if (bytes.size() < sizeof size) return 0;
  std::memcpy(&size, bytes.data(), sizeof size);
  if (size > sys::Socket::kMaxBytes) return sys::fail_errno("write", {}, EMSGSIZE);
  if (bytes.size() < sizeof size + size) return 0;
  TRY(lane.end.send(bytes.substr(sizeof size, size)));
  return sizeof size + size;
}

void Tunnel::deliver(Id id, Lane& lane) {
  std::size_t done = 0;
  lane.is_blocked = false;
  while (done < lane.incoming.size()) {
    const Result<std::size_t> count = write_end(lane, std::string_view(lane.incoming).substr(done));
    lane.is_blocked = !count && would_block(count.error().system_error);
    if (!count && !lane.is_blocked) return stop_writing(id, lane);
    if (count.value_or(0) == 0) break;
    done += *count;
  }
  lane.incoming.erase(0, done);
  if (lane.is_blocked) return;
  if (lane.is_finished) return stop_writing(id, lane);
  if (lane.owed < kWindow / 2) return;
  const Header credit{id, Kind::Credit, static_cast<std::uint32_t>(std::exchange(lane.owed, 0))};
  unsent_.append(reinterpret_cast<const char*>(&credit), sizeof credit);
}

void Tunnel::stop_writing(Id id, Lane& lane) {
  if (!std::exchange(lane.writes, false)) return;
  lane.is_blocked = false;
  lane.incoming = {};
  shutdown(lane.end.get(), SHUT_WR);
  if (!lane.is_finished) send(id, Kind::Refuse);
}

void Tunnel::forward() {
  for (auto entry = lanes_.begin(); entry != lanes_.end();) {
    auto& [id, lane] = *entry;
    std::size_t done = 0;
    while (done < lane.outgoing.size() && lane.credit > 0 && !is_congested()) {
      const std::size_t size = std::min({lane.outgoing.size() - done, lane.credit, kPiece});
      send(id, Kind::Data, std::string_view(lane.outgoing).substr(done, size));
      lane.credit -= size;
      done += size;
    }
    lane.outgoing.erase(0, done);
    const bool has_sent_all = !lane.reads && lane.outgoing.empty();
    if (has_sent_all && std::exchange(lane.owes_finish, false)) send(id, Kind::Finish);
    entry = has_sent_all && !lane.writes ? lanes_.erase(entry) : std::next(entry);
  }
}

}  // namespace hutch::isolation::vm
