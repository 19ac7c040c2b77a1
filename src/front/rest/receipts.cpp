#include "front/rest/receipts.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <ctime>

#include "audit/chain.hpp"
#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "session/home.hpp"

namespace hutch::rest {
namespace {

constexpr std::time_t kReceiptLife = 24L * 3600;
constexpr std::size_t kMaxKept = 10'000;
constexpr const char* kFullMark = "full";

Result<sys::Dir> open_shelf(const Session& session, const char* name) {
  const sys::Dir dir = TRY(sys::Dir::open(session.directory()));
  TRY(dir.make_dir_if_missing(name));
  return dir.open_dir(name);
}

Result<> make_room(const sys::Dir& dir) {
  std::size_t kept = 0;
  for (const sys::Dir::Entry& entry : TRY(dir.entries())) {
    const Result<struct stat> status = dir.status(entry.name);
    if (!status || status->st_mtime + kReceiptLife > std::time(nullptr) ||
        !dir.remove_file(entry.name))
      ++kept;
  }
  (void)(kept < kMaxKept ? dir.remove_file(kFullMark) : dir.create_file(kFullMark, ""));
  if (kept < kMaxKept) return {};
  return refuse(429, ErrorCode::SessionBusy,
                "the session has used 10,000 idempotency keys in a day");
}

}  // namespace

Result<Receipt> Receipt::take(const Session& session, const std::string& key,
                              const std::string& request) {
  Receipt receipt(TRY(open_shelf(session, "receipts")), audit::sha256({key}),
                  "hutch-receipt-1 " + audit::sha256({request}) + "\n");
  // Counting takes time, so it is done now and then until they are found to be too many.
  if (!receipt.dir_.status(receipt.name_) &&
      (receipt.dir_.status(kFullMark) || TRY(sys::random_number()) % 64 == 0))
    TRY(make_room(receipt.dir_));
  receipt.held_ = TRY(receipt.dir_.open_file(receipt.name_, O_RDWR | O_CREAT));
  if (flock(receipt.held_.get(), LOCK_EX | LOCK_NB) < 0) {
    return sys::fail(ErrorCode::SessionBusy,
                     "the request with that Idempotency-Key is still running",
                     "Try again shortly.");
  }
  if (TRY(receipt.held_.status()).st_size > 0) {
    TRY(receipt.read_earlier());
  } else {
    TRY(sys::write_all(receipt.held_.get(), receipt.heading_, "a receipt"));
    TRY(sys::check(fdatasync(receipt.held_.get()), "write", "a receipt"));
  }
  return receipt;
}

Result<> Receipt::read_earlier() {
  const std::string text = TRY(sys::read_all(held_.get(), "a receipt", SIZE_MAX));
  if (!text.starts_with(heading_))
    return refuse(422, ErrorCode::InvalidArgument,
                  "that Idempotency-Key came with another request before");
  const Json answer = json::parse(text.substr(heading_.size())).value_or(Json());
  if (!answer.contains("body")) {
    return sys::fail(ErrorCode::SessionBusy,
                     "the server stopped while it had the request with that Idempotency-Key",
                     "It will not be run again. The audit log says how far it got.");
  }
  earlier_ = {json::count(answer, "status"), answer["body"]};
  return {};
}

void Receipt::complete(int status, const Json& body) const {
  (void)sys::write_all(held_.get(), json::dump({{"status", status}, {"body", body}}), {});
}

Result<std::string> issue_token(const Session& session) {
  const sys::Dir tokens = TRY(open_shelf(session, "tokens"));
  if (TRY(tokens.entries()).size() >= kMaxKept)
    return refuse(429, ErrorCode::TooLarge, "the session has 10,000 tokens");
  std::string token = "hutch-session-";
  for (int part = 0; part < 4; ++part) token += TRY(sys::random_name());
  TRY(tokens.replace_file(audit::sha256({token}), "hutch-token-1\n"));
  return token;
}

bool is_token_of(const Host& host, const std::string& id, const std::string& token) {
  const std::filesystem::path file =
      host.home / "sessions" / id / "tokens" / audit::sha256({token});
  return session::check_name("session ID", id) && access(file.c_str(), F_OK) == 0;
}

}  // namespace hutch::rest
