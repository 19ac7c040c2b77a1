#include "front/rest/receipts.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <ctime>

#include "audit/chain.hpp"
#include "base/sys/text.hpp"
#include "base/sys/timed_lock.hpp"
#include "service/json/views.hpp"

namespace hutch::rest {
namespace {

constexpr std::time_t kReceiptLife = 24L * 3600;
constexpr std::uint64_t kMaxReceipts = 10'000;
constexpr std::uint64_t kMaxAnswer = 1 << 20;

/// An answer up to this size is always stored, since it fits in the disk block that the receipt
/// has anyway. The larger answers of a session share `kMaxLargeAnswers`.
constexpr std::uint64_t kSmallAnswer = 3 << 10;
constexpr std::uint64_t kMaxLargeAnswers = 32 << 20;

/// The totals of a session's receipts. They are kept in a file, so that a request need not count
/// the receipts. The file is locked while this object exists.
class Ledger {
 public:
  static Result<Ledger> open(const sys::Dir& dir) {
    Ledger ledger;
    ledger.file_ = TRY(dir.open_file(kName, O_RDWR | O_CREAT));
    TRY(sys::lock_in_time(ledger.file_, LOCK_EX, dir.path(), [] { return Result<>(); }));
    const std::string text = TRY(sys::read_all(ledger.file_.get(), kName));
    if (const auto words = sys::split(text, " "); words.size() == 4 && words[0] == kFormat) {
      ledger.receipts = sys::to_integer(words[1]).value_or(0);
      ledger.large_bytes = sys::to_integer(words[2]).value_or(0);
      ledger.counted_ = sys::to_integer<std::time_t>(words[3]).value_or(0);
    }
    // A full session is counted more often, so that it can soon use the room that expiry makes.
    const bool is_full =
        ledger.receipts >= kMaxReceipts || ledger.large_bytes + kMaxAnswer > kMaxLargeAnswers;
    if (std::abs(std::time(nullptr) - ledger.counted_) >= (is_full ? 60 : 3600))
      TRY(ledger.expire_and_count(dir));
    return ledger;
  }

  Result<> save() const {
    std::string text = std::string(kFormat) + " " + std::to_string(receipts) + " " +
                       std::to_string(large_bytes) + " " + std::to_string(counted_);
    // With a fixed length, one write replaces all of it.
    text.resize(96, ' ');
    return sys::check(pwrite(file_.get(), text.data(), text.size(), 0), "write",
                      "the totals of receipts");
  }

  std::uint64_t receipts = 0;
  std::uint64_t large_bytes = 0;

 private:
  static constexpr const char* kName = "totals";
  static constexpr std::string_view kFormat = "hutch-receipt-totals-1";

  /// A receipt whose request is still running is kept, however old it is.
  static bool remove_unless_running(const sys::Dir& dir, const std::string& name) {
    const Result<sys::Fd> file = dir.open_file(name, O_RDWR);
    return file && flock(file->get(), LOCK_EX | LOCK_NB) == 0 && dir.remove_file(name);
  }

  Result<> expire_and_count(const sys::Dir& dir) {
    receipts = large_bytes = 0;
    counted_ = std::time(nullptr);
    for (const sys::Dir::Entry& entry : TRY(dir.entries())) {
      if (entry.name == kName) continue;
      const struct stat status = TRY(dir.status(entry.name));
      if (status.st_mtime + kReceiptLife <= counted_ && remove_unless_running(dir, entry.name))
        continue;
      ++receipts;
      if (std::cmp_greater(status.st_size, kSmallAnswer)) large_bytes += status.st_size;
    }
    return save();
  }

  sys::Fd file_;
  std::time_t counted_ = 0;
};

Result<sys::Dir> open_receipts(const Session& session) {
  Result<sys::Dir> opened = sys::Dir::open(session.directory());
  // If the session has been deleted, this says so.
  if (!opened) TRY(session.info());
  const sys::Dir dir = TRY(std::move(opened));
  TRY(dir.make_dir_if_missing("receipts"));
  return dir.open_dir("receipts");
}

std::string stored_form(int status, const Json& body) {
  return json::dump({{"status", status}, {"body", body}});
}

/// Stores an answer that is not small, if it is within both caps. Returns whether it was.
Result<bool> store_large(const sys::Dir& dir, const sys::Fd& receipt, const std::string& answer) {
  if (answer.size() > kMaxAnswer) return false;
  Ledger ledger = TRY(Ledger::open(dir));
  ledger.large_bytes += answer.size();
  if (ledger.large_bytes > kMaxLargeAnswers) return false;
  TRY(ledger.save());
  // If this is cut short, a retry is told that the request has no stored answer.
  (void)sys::write_all(receipt.get(), answer, {});
  return true;
}

}  // namespace

Handled<Receipt> Receipt::take(const Session& session, const std::string& key,
                               const std::string& request) {
  Receipt receipt(TRY(open_receipts(session)),
                  "hutch-receipt-1 " + audit::sha256({request}) + "\n");
  const std::string name = audit::sha256({key});
  {
    Ledger ledger = TRY(Ledger::open(receipt.dir_));
    if (!receipt.dir_.status(name)) {
      if (++ledger.receipts > kMaxReceipts) {
        return refuse(429, ErrorCode::SessionBusy,
                      "the session has used 10,000 idempotency keys in a day");
      }
      TRY(ledger.save());
    }
    receipt.file_ = TRY(receipt.dir_.open_file(name, O_RDWR | O_CREAT));
    if (flock(receipt.file_.get(), LOCK_EX | LOCK_NB) < 0) {
      return sys::fail(ErrorCode::SessionBusy,
                       "the request with that Idempotency-Key is still running",
                       "Try again shortly.");
    }
    // This is done under the ledger's lock, so that one retry never sees another as running.
    if (TRY(receipt.file_.status()).st_size > 0) {
      TRY(receipt.read_earlier());
      return receipt;
    }
  }
  TRY(sys::write_all(receipt.file_.get(), receipt.heading_, "a receipt"));
  TRY(sys::check(fdatasync(receipt.file_.get()), "write", "a receipt"));
  return receipt;
}

Handled<> Receipt::read_earlier() {
  const sys::Fd file = std::move(file_);
  // A receipt from an earlier release may be larger than today's cap.
  const std::string text = TRY(sys::read_all(file.get(), "a receipt", SIZE_MAX));
  if (!text.starts_with(heading_))
    return refuse(422, ErrorCode::InvalidArgument,
                  "that Idempotency-Key came with another request before");
  const Json answer = json::parse(text.substr(heading_.size())).value_or(Json());
  if (!answer.contains("body")) {
    return sys::fail(ErrorCode::SessionBusy,
                     "the server stopped, or its disk was full, while it had the request with that "
                     "Idempotency-Key",
                     "It will not be run again. The audit log says how far it got.");
  }
  earlier_ = Answer{static_cast<int>(json::count(answer, "status")), answer["body"]};
  return {};
}

void Receipt::complete(int status, const Json& body) const {
  std::string answer = stored_form(status, body);
  if (answer.size() > kSmallAnswer) {
    if (store_large(dir_, file_, answer).value_or(false)) return;
    answer = stored_form(
        409,
        json::view(Error{
            ErrorCode::TooLarge,
            "the request with that Idempotency-Key has run, but its answer was too large to keep",
            "It will not be run again. The audit log says how it ended. An answer is kept if it is "
            "at "
            "most 1MiB, up to 32MiB a day for each session."}));
  }
  (void)sys::write_all(file_.get(), answer, {});
}

}  // namespace hutch::rest
