#pragma once

#include <optional>
#include <span>

#include "base/wire/messages.hpp"
#include "base/wire/watched.hpp"
#include "init/named_path.hpp"

namespace hutch::init {

using Arguments = std::span<const std::uint64_t, 6>;

/// A use of a path that is worth reporting.
struct Sighting {
  wire::Observation::Kind kind;
  std::string path;
  int error = 0;
};

/// Judges the calls that name a path, before they run.
class PathWatch {
 public:
  PathWatch(const wire::Plan& plan, const Trusted& trusted) : plan_(plan), trusted_(trusted) {}

  [[nodiscard]] std::optional<Sighting> judge(const Thread& thread, const wire::PathCall& call,
                                              Arguments arguments) const;

  /// Whether any use of this path is reported.
  [[nodiscard]] bool is_watched(std::string_view path) const;

 private:
  [[nodiscard]] std::optional<NamedPath> read(const Thread& thread, Arguments arguments, int dir,
                                              int path) const;
  [[nodiscard]] std::optional<Sighting> judge_read(const NamedPath& path, int mode) const;
  [[nodiscard]] std::optional<Sighting> judge_open(const NamedPath& path,
                                                   std::uint64_t flags) const;
  [[nodiscard]] std::optional<Sighting> judge_write(const NamedPath& path, bool refused,
                                                    bool creates) const;

  const wire::Plan& plan_;
  const Trusted& trusted_;
};

}  // namespace hutch::init
