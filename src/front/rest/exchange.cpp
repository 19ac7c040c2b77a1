#include "front/rest/exchange.hpp"

#include "base/sys/text.hpp"
#include "service/json/views.hpp"

namespace hutch::rest {

template <class Move>
auto Exchange::at_pace(sys::Clock::duration& time_left, std::size_t bytes, Move move) {
  if (usual_pause_) return move();
  const sys::Instant deadline = sys::Clock::now() + time_left + time_for(bytes);
  stream_.set_deadline(deadline);
  auto moved = move();
  stream_.set_deadline(sys::kNever);
  time_left = std::min<sys::Clock::duration>(deadline - sys::Clock::now(), kLongestLag);
  return moved;
}

std::chrono::microseconds Exchange::time_for(std::size_t bytes) {
  constexpr std::size_t kSlowestRate = 16 << 10;
  return std::chrono::microseconds(bytes * 1'000'000 / kSlowestRate);
}

Exchange::Exchange(http::Stream& stream, http::Reader& reader, http::Head head)
    : stream_(stream), reader_(reader), head_(std::move(head)) {}

Exchange::~Exchange() {
  stream_.give_up_when({});
  if (usual_pause_) stream_.set_idle(*usual_pause_);
}

void Exchange::allow_pauses(std::chrono::seconds longest) {
  usual_pause_ = usual_pause_.value_or(stream_.set_idle(longest));
}

void Exchange::continue_while(std::function<Result<>()> check) {
  check_ = std::move(check);
  stream_.give_up_when([this] { return !check_(); });
}

std::string_view Exchange::path() const {
  return std::string_view(head_.target).substr(0, head_.target.find('?'));
}

Result<std::optional<std::string>> Exchange::query(std::string_view name) const {
  std::string text = head_.target.substr(std::min(path().size() + 1, head_.target.size()));
  std::ranges::replace(text, '+', ' ');
  for (const std::string_view pair : sys::split(text, "&")) {
    if (!pair.starts_with(std::string(name) + "=")) continue;
    if (auto value = sys::percent_decode(pair.substr(name.size() + 1))) return value;
    return sys::fail(ErrorCode::InvalidArgument,
                     "the query needs " + sys::quoted(name) + ", percent-encoded");
  }
  return std::nullopt;
}

Source Exchange::body() {
  return [this, expects_continue = sys::lower(head_.field("expect")) == "100-continue"](
             std::span<char> buffer) mutable -> Result<std::size_t> {
    if (std::exchange(expects_continue, false)) TRY(send(http::Head{.status = 100}.text()));
    const Result<std::size_t> count =
        at_pace(time_to_receive_, 0, [&] { return reader_.body(buffer); });
    time_to_receive_ += time_for(count.value_or(0));
    TRY(check_());
    return count;
  };
}

Handled<Json> Exchange::json_body(const std::function<Handled<>(std::size_t bytes)>& hold) {
  const auto too_large = [] {
    return sys::fail(ErrorCode::TooLarge, "the body is larger than 16MiB", "Send it as a file.");
  };
  if (head_.length > kMaxJson) return too_large();
  const Source source = body();
  std::string text;
  std::array<char, 16 << 10> block;
  while (const std::size_t count = TRY(source(block))) {
    if (text.append(block.data(), count).size() > kMaxJson) return too_large();
    if (text.size() > block.size()) TRY(hold(text.size()));
  }
  if (text.empty()) return Json::object();
  return TRY(json::parse(text, json::kMaxRequestValues));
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
  if (failed_) return sys::fail_errno("write to the client", {}, EPIPE);
  Result<> sent = at_pace(time_to_send_, bytes.size(), [&] { return stream_.write(bytes); });
  failed_ = !sent;
  return sent;
}

void Exchange::reply(int status, std::string_view type, std::string_view content) {
  (void)send(begin(status, type, content.size()).append(head_.method == "HEAD" ? "" : content));
}

void Exchange::reply(const Problem& problem) {
  // Once a response has begun, all that can be done is to leave it visibly unfinished.
  if (status_ != 0) return;
  if (problem.status == 429 || problem.status == 503) add_field("Retry-After", "1");
  if (problem.status == 401) add_field("WWW-Authenticate", "Bearer");
  reply(problem.status, json::view(problem.error));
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
