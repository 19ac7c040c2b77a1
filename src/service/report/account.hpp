#pragma once

#include <deque>
#include <map>

#include "service/report/summary.hpp"

namespace hutch::report {

/// One moment of a session, in words. Its text is raw, and has to be escaped where it is shown.
struct Moment {
  std::string time;
  std::string what;
  std::string outcome;
  std::vector<std::string> denials;
  std::vector<std::string> details;
  std::string kind;     ///< Its record's event, and whether something was blocked.
  std::string subject;  ///< "command", "file", "network", or empty.

  /// The number of a command's start. For a request, that of the newest command that was running.
  std::uint64_t command = 0;
  bool failed = false;

  /// A copy whose texts are cut to about this size in all.
  [[nodiscard]] Moment within(std::size_t bytes) const;

  /// To the second, as in "2030-01-31 12:00:00".
  [[nodiscard]] std::string short_time() const;
};

/// A log as a short account that leads with what matters.
class Account {
 public:
  static constexpr std::size_t kMaxMoments = 10'000;

  explicit Account(Filter filter) : filter_(std::move(filter)) {}

  /// Takes records up to the reader's end. Only `kMaxMoments` moments are kept: the most numerous
  /// kinds lose those in their middle, so that a flood hides neither other kinds nor earlier ones.
  Result<> read(Reader& reader);

  [[nodiscard]] std::vector<std::string> headlines() const {
    return summary_.headlines(unfinished_);
  }

  /// Commands that have started and not ended, for when there is no more to read.
  void add_unfinished();

  std::deque<Moment> moments;
  std::uint64_t dropped = 0;

 private:
  void add(const Json& record);
  void thin();
  Moment command_ended(const Json& record);

  Filter filter_;
  Summary summary_;
  std::map<std::uint64_t, Json> running_;
  std::size_t unfinished_ = 0;
};

/// Safe for a terminal.
std::string to_text(const Moment& moment);

/// One self-contained page, with no script.
std::string to_html(const Account& account, const std::string& title, const Verdict& verdict);

}  // namespace hutch::report
