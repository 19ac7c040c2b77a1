#pragma once

#include <map>
#include <set>

#include "service/report/reader.hpp"

namespace hutch::report {

/// "1 command", "2 commands".
std::string plural(std::uint64_t number, const std::string& noun);

/// A path without "/workspace/" before it.
std::string in_workspace(const std::string& path);

/// The headlines of a log. They count what was stopped, and claim nothing that the records do not
/// show. In particular, a log has no record of why a model did something.
class Summary {
 public:
  /// A record that is not `counted` still says which uploads have been read.
  void add(const Json& record, bool counted);

  /// `running` is the number of commands that have not ended.
  [[nodiscard]] std::vector<std::string> headlines(std::size_t running) const;

 private:
  struct Attempts {
    std::uint64_t count = 0;
    std::vector<std::string> examples;
  };

  /// Gives how many uploads had been read by the record's last attempt, or by its end.
  std::size_t note_uploads(const Json& record);
  void note_upload(const std::string& path);

  /// Says whether any was more than a limit.
  bool add_denials(const Json& record);
  void add_attempt(const std::string& layer, const std::string& example, std::uint64_t count);

  std::map<std::string, Attempts> attempts_;
  std::map<std::string, std::uint64_t> rotated_away_;  ///< By the name of a share.
  std::set<std::string> refused_tunnels_;
  std::vector<std::string> uploads_;  ///< The first few that were read.
  std::size_t uploads_before_attempt_ = 0;
  std::uint64_t commands_ = 0;
  std::uint64_t stopped_commands_ = 0;
  std::uint64_t other_failures_ = 0;
  bool watches_files_ = false;  ///< Under the last policy in the log.
  bool passed_over_denial_ = false;
};

/// What the records of a share are, as in "file transfers".
std::string describe_share(const std::string& name);

}  // namespace hutch::report
