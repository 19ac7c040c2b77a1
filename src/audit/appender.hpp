#pragma once

#include "audit/chain.hpp"
#include "base/sys/dir.hpp"

namespace hutch::audit {

/// The end of one hash chain: a file of records, and its head. The log's lock must be held for as
/// long as this is used.
class Appender {
 public:
  /// `file` is `name` in `dir`, open for reading and appending, and has to outlive this object.
  static Result<Appender> open(const sys::Dir& dir, const sys::Fd& file, const std::string& name,
                               const std::string& head_name);

  [[nodiscard]] const Link& last() const { return last_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// `sequence` is greater than the last record's. `members` are JSON, each after a comma.
  Result<> append(Format format, std::uint64_t sequence, std::string_view members);

  [[nodiscard]] Result<> save_head() const;

 private:
  Appender(int fd, std::string path, sys::Fd head_file, std::string head_path)
      : fd_(fd),
        path_(std::move(path)),
        head_file_(std::move(head_file)),
        head_path_(std::move(head_path)) {}
  Result<> recover(const Link& head);

  int fd_;
  std::string path_;
  sys::Fd head_file_;
  std::string head_path_;
  Link last_;
  std::uint64_t size_ = 0;
  std::uint64_t torn_ = 0;  ///< Lines since the last record that a crash cut short.
  bool terminated_ = true;
};

}  // namespace hutch::audit
