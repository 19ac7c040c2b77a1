#pragma once

#include <poll.h>

#include <functional>
#include <map>
#include <memory>

#include "base/wire/codec.hpp"

namespace hutch::isolation::vm {

/// Carries many pipes and sockets over the one link between a host and its guest. Each is a lane
/// with a window of its own, so one that is not being read holds up no other. It never blocks, and
/// takes a bounded amount of memory whatever the other side sends.
class Tunnel {
 public:
  using Id = std::uint64_t;
  enum class Side : std::uint8_t { Host, Guest };

  /// `Outward` is a pipe from the side that opens it, and `Inward` is one to that side.
  enum class Way : std::uint8_t { Packets, Stream, Outward, Inward };

  /// A request, with a lane for each descriptor that comes with it.
  struct Opening {
    std::vector<Way> ways;
    std::string request;
    WIRE_FIELDS(ways, request)
  };

  /// Where a lane ends on this side.
  struct End {
    sys::Fd fd;
    std::shared_ptr<std::uint64_t> taken;  ///< If set, it counts the bytes that are read from `fd`.
  };

  /// Gives the ends of lanes that the other side has opened, whose IDs start at `first`. A lane
  /// that gets no descriptor is closed.
  using Acceptor = std::function<std::vector<End>(const Opening& opening, Id first)>;

  /// What comes before each piece on the link.
  struct Header {
    /// `Finish` says that no more is coming, and `Refuse` that no more is wanted. For `Credit`,
    /// `size` is how many more bytes may be sent, and nothing follows.
    enum class Kind : std::uint32_t { Open, Data, Credit, Finish, Refuse };

    Id lane = 0;
    Kind kind = Kind::Open;
    std::uint32_t size = 0;
  };

  static constexpr std::size_t kPiece = 64 << 10;
  static constexpr std::size_t kWindow = 4 * kPiece;
  static constexpr std::size_t kMostWays = 4;
  static constexpr std::size_t kMostLanesOfGuest = 512;

  /// `link` has to be non-blocking.
  Tunnel(sys::Fd link, Side side, Acceptor accept);

  Result<> open(const Opening& opening, std::vector<sys::Fd> fds);

  /// Takes what is waiting in a lane's pipe now, whatever its window.
  void drain(Id id);

  /// Ends a lane, once what has been taken from it has been sent.
  void close(Id id);

  /// Gives `packet` to this side's end of each lane of packets.
  void tell_all(std::string_view packet);

  /// Whether the other side is so far behind that no more should be opened for now.
  [[nodiscard]] bool is_congested() const { return unsent_.size() >= kWindow; }

  void add_waits(std::vector<pollfd>& waits);

  /// `waits` starts with those that `add_waits` added. An error means that the link has ended, or
  /// that the other side has broken its rules.
  Result<> advance(std::span<const pollfd> waits);

  /// Acts on bytes that have come over the link.
  Result<> take(std::string_view bytes);

 private:
  struct Lane {
    sys::Socket end;
    std::shared_ptr<std::uint64_t> taken;
    bool has_packets = false;

    bool reads = false;
    bool owes_finish = false;
    std::string outgoing;
    std::size_t credit = kWindow;

    bool writes = false;
    bool is_blocked = false;  ///< It has something to write, and no room for that.
    bool is_finished = false;
    std::string incoming;
    std::size_t owed = 0;  ///< What has arrived since the last credit.
  };

  void add(Id id, Way way, bool is_opener, End end);
  void send(Id id, Header::Kind kind, std::string_view bytes = {});
  Result<> act_on(const Header& header, std::string_view bytes);
  Result<> accept(Id first, std::string_view bytes);
  Result<> read_link();
  Result<> write_link();

  /// Says whether it got anything.
  static bool read_end(Lane& lane);
  static Result<std::size_t> write_end(const Lane& lane, std::string_view bytes);
  void deliver(Id id, Lane& lane);
  void stop_writing(Id id, Lane& lane);

  /// Sends what the lanes have, and forgets those that are over.
  void forward();

  sys::Fd link_;
  Side side_;
  Acceptor accept_;
  std::map<Id, Lane> lanes_;
  std::vector<Id> waiting_;  ///< The lane of each wait, after the link's.
  Id next_;
  Id next_of_other_;
  std::string unread_;
  std::string unsent_;
};

}  // namespace hutch::isolation::vm
