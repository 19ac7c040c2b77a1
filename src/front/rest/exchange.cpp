#include "front/rest/exchange.hpp"

#include "base/sys/text.hpp"
#include "service/json/views.hpp"

namespace hutch::rest {
namespace {

/// How long a client may take over this many bytes of a body, in either direction.
std::chrono::microseconds time_for(std::size_t bytes) {
  constexpr std::size_t kSlowestRate = 16 << 10;
  return std::chrono::microseconds(bytes * 1'000'000 / kSlowestRate);
}

}  // namespace

sys::Failure refuse(int status, ErrorCode code, std::string message, std::string hint) {
  return sys::Failure(Error{code, std::move(message), std::move(hint), -status});
}

int status_of(const Error& error) {
  if (error.system_error < 0) return -error.system_error;
  switch (error.code) {
    case ErrorCode::InvalidArgument:
    case ErrorCode::InvalidPolicy:
    case ErrorCode::InvalidArchive: return 400;
    case ErrorCode::PermissionDenied: return 403;
    case ErrorCode::NotFound:
    case ErrorCode::SessionNotFound: return 404;
    case ErrorCode::PolicyConflict:
    case ErrorCode::SessionExists:
    case ErrorCode::SessionBusy: return 409;
    case ErrorCode::TooLarge: return 413;
    case ErrorCode::NoSpace: return 507;
    case ErrorCode::HostNotReady: return 503;
    case ErrorCode::SessionDamaged:
    case ErrorCode::SandboxFailed:
    case ErrorCode::SystemError: break;
  }
  if (error.system_error == ETIMEDOUT) return 408;
  const bool bad_path = sys::contains(
      std::array{EISDIR, ENOTDIR, ELOOP, ENAMETOOLONG, EBUSY, ENOTEMPTY, EEXIST, EXDEV},
      error.system_error);
  return bad_path ? 409 : 500;
}

Exchange::Exchange(http::Stream& stream, http::Reader& reader, http::Head head)
    : stream_(stream), reader_(reader), head_(std::move(head)) {}

std::string_view Exchange::path() const {
  return std::string_view(head_.target).substr(0, head_.target.find('?'));
}

Result<std::string> Exchange::query(std::string_view name, const char* otherwise) const {
  std::string text = head_.target.substr(std::min(path().size() + 1, head_.target.size()));
  std::ranges::replace(text, '+', ' ');
  for (const std::string_view pair : sys::split(text, "&")) {
    if (!pair.starts_with(std::string(name) + "=")) continue;
    if (auto value = sys::percent_decode(pair.substr(name.size() + 1))) return *std::move(value);
    otherwise = nullptr;
  }
  if (otherwise != nullptr) return otherwise;
  return sys::fail(ErrorCode::InvalidArgument,
                   "the query needs " + sys::quoted(name) + ", percent-encoded");
}

Source Exchange::body() {
  const bool awaits_leave = sys::lower(head_.field("expect")) == "100-continue";
  return [this, awaits_leave = awaits_leave, deadline = sys::Clock::now() + kHeadStart](
             std::span<char> buffer) mutable -> Result<std::size_t> {
    if (std::exchange(awaits_leave, false)) TRY(send(http::Head{.status = 100}.text()));
    stream_.set_deadline(deadline);
    Result<std::size_t> count = reader_.body(buffer);
    stream_.set_deadline(sys::kNever);
    deadline += time_for(count.value_or(0));
    return count;
  };
}

Result<Json> Exchange::json_body() {
  const auto too_large = [] {
    return sys::fail(ErrorCode::TooLarge, "the body is larger than 16MiB", "Send it as a file.");
  };
  if (head_.length > kMaxJson) return too_large();
  const Source source = body();
  std::string text;
  std::array<char, 16 << 10> block;
  while (const std::size_t count = TRY(source(block))) {
    if (text.append(block.data(), count).size() > kMaxJson) return too_large();
  }
  return text.empty() ? Json::object() : json::parse(text, json::kMaxRequestValues);
}

std::string Exchange::begin(int status, std::string_view type, std::optional<std::size_t> length) {
  status_ = status;
  closes_ = !head_.keep_alive || head_.is_old || !reader_.body_is_done();
  http::Head reply{.status = static_cast<unsigned>(status), .fields = std::move(extra_)};
  if (!type.empty()) reply.fields.emplace_back("Content-Type", type);
  reply.fields.emplace_back("X-Content-Type-Options", "nosniff");
  if (length) reply.fields.emplace_back("Content-Length", std::to_string(*length));
  if (!length && !head_.is_old) reply.fields.emplace_back("Transfer-Encoding", "chunked");
  if (closes_) reply.fields.emplace_back("Connection", "close");
  return reply.text();
}

Result<> Exchange::send(std::string_view bytes) {
  const sys::Instant deadline = sys::Clock::now() + time_to_send_ + time_for(bytes.size());
  stream_.set_deadline(deadline);
  Result<> sent =
      failed_ ? sys::fail_errno("write to the client", {}, EPIPE) : stream_.write(bytes);
  stream_.set_deadline(sys::kNever);
  time_to_send_ = deadline - sys::Clock::now();
  failed_ = !sent;
  return sent;
}

void Exchange::reply(int status, std::string_view type, std::string_view content) {
  (void)send(begin(status, type, content.size()).append(head_.method == "HEAD" ? "" : content));
}

void Exchange::reply(const Error& error) {
  // Once a response has begun, all that can be done is to leave it visibly unfinished.
  if (status_ != 0) return;
  Error shown = error;
  shown.system_error = std::max(0, error.system_error);
  const int status = status_of(error);
  if (status == 429 || status == 503) add_field("Retry-After", "1");
  if (status == 401) add_field("WWW-Authenticate", "Bearer");
  reply(status, json::view(shown));
}

Result<> Exchange::stream(std::string_view type, std::string_view piece) {
  std::string bytes = std::exchange(streaming_, true) ? "" : begin(200, type, std::nullopt);
  if (!piece.empty()) bytes += head_.is_old ? std::string(piece) : http::chunk(piece);
  return send(bytes);
}

void Exchange::end_stream(std::string_view type) {
  if (stream(type, {}) && !head_.is_old) (void)send(http::chunk({}));
  streaming_ = false;
}

}  // namespace hutch::rest
