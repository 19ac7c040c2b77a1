#pragma once

#include "isolation/guest.hpp"
#include "session/store.hpp"

namespace hutch::session {

/// One line in a named shell. No process lasts between lines. Each line gets a new bash, which
/// restores the shell's state from a file in the home directory, and describes its state before and
/// after the line. The difference is then added to that file, so lines can run side by side.
///
/// The file and the descriptions come from the sandbox. Only the sandbox's bash ever runs them.
class NamedShell {
 public:
  /// What `command` gives in `environment` and `cwd` overrides what the shell has saved. A line
  /// that does not `save` only starts from the shell's state.
  static Result<NamedShell> for_line(const std::string& name, const Command& command,
                                     const Policy& policy, bool saves);

  /// The command that runs `command`'s line in this shell.
  [[nodiscard]] Result<Command> wrap(Command command, const isolation::Files& files) const;

  /// Whether an earlier line has defined a function or an alias of this name.
  [[nodiscard]] bool defines(const std::string& name, const isolation::Files& files) const;

  /// Stores what the line has changed.
  Result<> save(Store& store, const isolation::Files& files) const;

 private:
  NamedShell() = default;

  [[nodiscard]] std::string state_path(const isolation::Files& files) const {
    return files.state_directory() + "/shells/" + name_;
  }

  std::string name_;
  std::string draft_path_;
  std::string overridden_ = "\n";
};

}  // namespace hutch::session
