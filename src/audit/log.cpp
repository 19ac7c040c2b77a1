#include "audit/log.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "audit/chain.hpp"
#include "audit/encode.hpp"
#include "audit/format.hpp"
#include "base/sys/lock.hpp"

namespace hutch::audit {
namespace {

/// Where the next record joins the chain.
struct End {
  Link link;
  std::uint64_t torn = 0;
  bool terminated = true;
};

Result<sys::Fd> open_log(const sys::Dir& dir) {
  return dir.open_file(kLogFile, O_RDWR | O_APPEND | O_CREAT);
}

/// For when the log is not as the last append left it: after a crash, a full disk or an editor.
Result<End> recover(const sys::Fd& log, const std::string& name, std::uint64_t size,
                    const Link& head) {
  End end;
  bool foreign = false;
  Lines lines(log.get(), name, size - std::min<std::uint64_t>(size, 4 * kMaxLine));
  while (const std::optional<Line> line = TRY(lines.next(size))) {
    if (const std::optional<Sealed> record = Sealed::from(line->text)) {
      end = {record->link};
      foreign = false;
    } else {
      ++end.torn;
      foreign |= !is_torn(*line, end.link);
    }
    end.terminated = line->terminated;
  }
  // Never cover up for an edit: go on from the head, so that a check still finds the break.
  const bool head_was_torn =
      !end.terminated && end.torn > 0 && end.link.sequence + 1 == head.sequence;
  if (end.link.sequence <= head.sequence && !head_was_torn) end.link = head;
  if (foreign) end.torn = 0;
  return end;
}

}  // namespace

Result<Log> Log::open(const sys::Dir& session_dir) {
  TRY(open_log(session_dir));
  return Log(sys::Dir(TRY(session_dir.fd().duplicate()), session_dir.path()));
}

Result<std::uint64_t> Log::append(const Event& event, std::span<const std::string> secrets) const {
  const std::string members = encode(event, secrets);
  const std::string name = dir_.path_of(kLogFile);
  // Opened each time: threads and forks would share a kept description, and with it the lock.
  const sys::Fd log = TRY(open_log(dir_));
  const sys::Fd head_file = TRY(dir_.open_file(kHeadFile, O_RDWR | O_CREAT));
  const sys::FileLock lock = TRY(sys::FileLock::take(log, LOCK_EX, name));

  const Head head = Head::read(head_file).value_or(Head{});
  const auto size = static_cast<std::uint64_t>(TRY(log.status()).st_size);
  End end = size == head.log_size ? End{head.link} : TRY(recover(log, name, size, head.link));

  std::string line = extend(end.link, end.torn, members);
  if (!end.terminated) line.insert(0, 1, '\n');
  TRY(sys::write_all(log.get(), line, name));
  TRY(Head{end.link, size + line.size()}.write(head_file, dir_.path_of(kHeadFile)));
  return end.link.sequence;
}

}  // namespace hutch::audit
