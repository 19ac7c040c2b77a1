#pragma once

#include "base/sys/origin.hpp"
#include "base/tree/listing.hpp"
#include "isolation/execution.hpp"
#include "isolation/rules.hpp"
#include "isolation/whole_file.hpp"

namespace hutch::isolation {

/// What a call gives if the sandbox stopped first. It has then read and changed nothing.
inline sys::Failure stopped() {
  return sys::Failure(Error{ErrorCode::SessionBusy, "the session's sandbox was stopped",
                            "Try again. The next call starts it.", ESHUTDOWN});
}

inline bool is_stop(const Error& error) {
  return error.code == ErrorCode::SessionBusy && error.system_error == ESHUTDOWN;
}

/// What a write gives if a stop may have undone it. It cannot be made again without its source.
inline sys::Failure stopped_during_write() {
  return sys::fail(ErrorCode::SessionBusy,
                   "the session was stopped during the write, so the file may not be stored",
                   "Write it again.");
}

/// A regular file, as it was when it was opened.
struct OpenFile {
  std::uint64_t size = 0;
  std::uint64_t stored = 0;    ///< The room that it takes, which is less if it has holes.
  std::uint64_t identity = 0;  ///< It is the same for each of the file's hard links.
  Source content;
  bool is_in_memory = false;  ///< The sandbox says that it has the file in its own memory.
};

/// A running sandbox's files, by the absolute paths that it sees and with its user's rights. No
/// symlink or race can lead out of it. An answer is given only if the sandbox outlived the lookup.
class Files {
 public:
  Files() = default;
  Files(const Files&) = delete;
  Files& operator=(const Files&) = delete;
  virtual ~Files() = default;

  /// These two give the number of bytes.
  [[nodiscard]] virtual Result<std::uint64_t> read(const std::string& path,
                                                   const Sink& sink) const = 0;
  [[nodiscard]] virtual Result<std::uint64_t> write(const std::string& path, const Source& source,
                                                    const SizeCheck& fits,
                                                    const Attributes& attributes) const = 0;

  [[nodiscard]] virtual Result<OpenFile> open(const std::string& path) const = 0;
  [[nodiscard]] virtual Result<std::string> read_link(const std::string& path) const = 0;

  /// These two also make the directories above `path`.
  virtual Result<> make_directory(const std::string& path) const = 0;
  virtual Result<> make_symlink(const std::string& path, const std::string& target) const = 0;

  /// Makes a new file, and the directories above it. The sink appends to it.
  [[nodiscard]] virtual Result<Sink> create(const std::string& path) const = 0;
  [[nodiscard]] virtual Result<std::vector<FileInfo>> list(const std::string& path) const = 0;
  [[nodiscard]] virtual Result<tree::Listing> list_tree(const std::string& path) const = 0;
  [[nodiscard]] virtual Result<FileInfo> stat(const std::string& path) const = 0;
  [[nodiscard]] virtual Result<std::vector<FileInfo>> examine(const std::string& path,
                                                              std::uint32_t depth) const = 0;
  virtual Result<> remove(const std::string& path) const = 0;

  /// It also makes the directories above `to`.
  virtual Result<> rename(const std::string& from, const std::string& to) const = 0;

  /// Where hutch keeps the state of named shells and interpreters.
  [[nodiscard]] virtual std::string state_directory() const = 0;

  /// Whether the filesystem at `path` is so near its size that a write may have failed.
  [[nodiscard]] virtual bool is_nearly_full(const std::string& path) const = 0;

  /// Whether `path`, which is relative to the workspace, exists there and is not read-only or, with
  /// `hidden`, not hidden.
  [[nodiscard]] virtual bool lacks_guard(const std::string& path, bool hidden) const = 0;
  [[nodiscard]] virtual bool is_hidden(const std::string& path) const = 0;
};

/// One process's access to a running sandbox. It is thread-safe.
class Guest {
 public:
  Guest() = default;
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  virtual ~Guest() = default;

  /// Gives `stopped()` if the sandbox has stopped, and then the command has not run.
  virtual Result<sys::Local<Execution>> execute(
      const Command& command, std::shared_ptr<const Rules> rules,
      std::optional<std::chrono::milliseconds> timeout) = 0;

  /// Goes on with an execution that another process has handed over.
  virtual Result<sys::Local<Execution>> adopt(std::string_view handover, std::span<sys::Fd> fds,
                                              std::shared_ptr<const Rules> rules) = 0;

  [[nodiscard]] virtual const Files& files() const = 0;

  /// A connection to the sandbox's own loopback.
  [[nodiscard]] virtual Result<sys::Fd> connect(std::uint16_t port) const = 0;

  [[nodiscard]] virtual bool is_alive() const = 0;

  /// A descriptor that becomes readable when the sandbox has died.
  [[nodiscard]] virtual int death() const = 0;

  /// What `join` needs to give another process the same access.
  [[nodiscard]] virtual Result<Handover> share() const = 0;

  /// Gives back what it keeps to speed up the next command, before this process leaves.
  virtual void drop_spares() = 0;
};

}  // namespace hutch::isolation
