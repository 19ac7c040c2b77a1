#include "audit/appender.hpp"

#include <fcntl.h>

#include <algorithm>

namespace hutch::audit {

Result<Appender> Appender::open(const sys::Dir& dir, const sys::Fd& file, const std::string& name,
                                const std::string& head_name) {
  Appender appender(file.get(), dir.path_of(name), TRY(dir.open_file(head_name, O_RDWR | O_CREAT)),
                    dir.path_of(head_name));
  const Head head = TRY(Head::read(appender.head_file_, appender.head_path_)).value_or(Head{});
  appender.size_ = static_cast<std::uint64_t>(TRY(file.status()).st_size);
  if (appender.size_ == head.log_size) {
    appender.last_ = head.link;
  } else {
    TRY(appender.recover(head.link));
  }
  return appender;
}

/// Finds the end of the chain when the file is not as the last append left it, which happens after
/// a crash, a full disk or an edit.
Result<> Appender::recover(const Link& head) {
  bool has_foreign_line = false;
  Lines lines(fd_, path_, size_ - std::min<std::uint64_t>(size_, 4 * kMaxLine));
  while (const std::optional<Line> line = TRY(lines.next(size_))) {
    if (const std::optional<Sealed> record = Sealed::from(line->text)) {
      last_ = record->link;
      torn_ = 0;
      has_foreign_line = false;
    } else {
      ++torn_;
      has_foreign_line |= !is_torn(*line, last_);
    }
    terminated_ = line->terminated;
  }
  // If records were removed, the chain goes on from the head, so that a check still finds the gap.
  const bool head_was_torn = !terminated_ && torn_ > 0 && last_.sequence + 1 == head.sequence;
  if (last_.sequence <= head.sequence && !head_was_torn) last_ = head;
  if (has_foreign_line) torn_ = 0;
  return {};
}

Result<> Appender::append(Format format, std::uint64_t sequence, std::string_view members) {
  Link link = last_;
  std::string line = extend(link, format, sequence, torn_, members);
  if (!terminated_) line.insert(0, 1, '\n');
  TRY(sys::write_all(fd_, line, path_));
  last_ = std::move(link);
  size_ += line.size();
  torn_ = 0;
  terminated_ = true;
  return save_head();
}

Result<> Appender::save_head() const { return Head{last_, size_}.write(head_file_, head_path_); }

}  // namespace hutch::audit
