#include "base/http/message.hpp"

#include <boost/version.hpp>
// Before 1.81, Beast's own string view does not convert to or from the standard one.
#if BOOST_VERSION < 108100
#define BOOST_BEAST_USE_STD_STRING_VIEW
#endif
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

#include "base/sys/text.hpp"

namespace hutch::http {

namespace beast = boost::beast;

class Reader::Parsers {
 public:
  explicit Parsers(Stream& stream) : stream_(stream) {}

  template <bool IsRequest>
  using Parser = beast::http::parser<IsRequest, beast::http::buffer_body>;

  template <bool IsRequest>
  Result<std::optional<Head>> head(std::optional<Parser<IsRequest>>& slot, bool skips_body) {
    request.reset();
    response.reset();
    Parser<IsRequest>& parser = slot.emplace();
    parser.header_limit(kMaxHead);
    parser.body_limit(UINT64_MAX);
    parser.skip(skips_body);
    if (buffer.size() == 0 && !TRY(fill())) return std::nullopt;
    while (!parser.is_header_done()) TRY(advance(parser));

    const auto& message = parser.get();
    Head head{.has_body = !parser.is_done(),
              .keep_alive = parser.keep_alive(),
              .is_old = message.version() < 11};
    if constexpr (IsRequest) {
      head.method = message.method_string();
      head.target = message.target();
    } else {
      head.status = message.result_int();
    }
    if (const auto length = parser.content_length()) head.length = *length;
    for (const auto& field : message) head.fields.emplace_back(field.name_string(), field.value());
    // Where two parsers could disagree on a body's end, one message could hide another.
    const std::size_t codings = head.count("transfer-encoding");
    if (codings > 1 || (codings == 1 && (sys::lower(head.field("transfer-encoding")) != "chunked" ||
                                         head.length))) {
      return sys::fail(ErrorCode::InvalidArgument,
                       "the only transfer coding that is taken is chunked, alone");
    }
    return head;
  }

  template <class AnyParser>
  Result<std::size_t> body(AnyParser& parser, std::span<char> out) {
    auto& body = parser.get().body();
    body.data = out.data();
    body.size = out.size();
    while (body.size == out.size() && !parser.is_done()) TRY(advance(parser));
    return out.size() - body.size;
  }

  std::optional<Parser<true>> request;
  std::optional<Parser<false>> response;
  beast::flat_buffer buffer;

 private:
  Result<bool> fill() {
    constexpr std::size_t kBlock = 64 << 10;
    const auto room = buffer.prepare(kBlock);
    const std::size_t count = TRY(stream_.read({static_cast<char*>(room.data()), room.size()}));
    buffer.commit(count);
    return count > 0;
  }

  template <class AnyParser>
  Result<> advance(AnyParser& parser) {
    using Problem = beast::http::error;
    beast::error_code problem = Problem::need_more;
    if (buffer.size() > 0) {
      problem = {};
      try {
        buffer.consume(parser.put(buffer.data(), problem));
      } catch (const std::length_error&) {
        problem = Problem::header_limit;
      }
    }
    // Beast puts no limit on a chunk's own header, or on trailers.
    if (problem == Problem::header_limit ||
        (problem == Problem::need_more && buffer.size() > kMaxHead)) {
      return sys::fail(ErrorCode::TooLarge, "the headers are larger than 32KiB");
    }
    if (problem == Problem::need_more) {
      problem = {};
      if (!TRY(fill())) parser.put_eof(problem);
    }
    if (!problem || problem == Problem::need_buffer) return {};
    return sys::fail(ErrorCode::InvalidArgument,
                     "that is not valid HTTP/1.1: " + problem.message());
  }

  Stream& stream_;
};

Reader::Reader(Stream& stream) : parsers_(std::make_unique<Parsers>(stream)) {}
Reader::~Reader() = default;

Result<std::optional<Head>> Reader::request() { return parsers_->head(parsers_->request, false); }

Result<Head> Reader::response(bool to_head) {
  std::optional<Head> head = TRY(parsers_->head(parsers_->response, to_head));
  if (!head) return sys::fail_errno("read a response", {}, ECONNRESET);
  return *std::move(head);
}

Result<std::size_t> Reader::body(std::span<char> buffer) {
  if (parsers_->request) return parsers_->body(*parsers_->request, buffer);
  return parsers_->response ? parsers_->body(*parsers_->response, buffer) : 0;
}

bool Reader::body_is_done() const {
  return (!parsers_->request || parsers_->request->is_done()) &&
         (!parsers_->response || parsers_->response->is_done());
}

std::string_view Reader::unparsed() const {
  return {static_cast<const char*>(parsers_->buffer.data().data()), parsers_->buffer.size()};
}

std::string Head::field(std::string_view name) const {
  const auto found = std::ranges::find_if(
      fields, [&](const auto& known) { return beast::iequals(known.first, name); });
  return found == fields.end() ? "" : found->second;
}

std::size_t Head::count(std::string_view name) const {
  return std::ranges::count_if(
      fields, [&](const auto& known) { return beast::iequals(known.first, name); });
}

void Head::erase(std::string_view name) {
  std::erase_if(fields, [&](const auto& known) { return beast::iequals(known.first, name); });
}

std::string Head::text() const {
  std::string text =
      status == 0 ? method + " " + target + " HTTP/1.1\r\n"
                  : "HTTP/1.1 " + std::to_string(status) + " " +
                        std::string(obsolete_reason(beast::http::int_to_status(status))) + "\r\n";
  for (const auto& [name, value] : fields)
    text.append(name).append(": ").append(value).append("\r\n");
  return text + "\r\n";
}

std::string chunk(std::string_view bytes) {
  std::array<char, 16> size{};
  std::string text(size.data(), std::to_chars(size.begin(), size.end(), bytes.size(), 16).ptr);
  return text.append("\r\n").append(bytes).append("\r\n");
}

std::optional<Authority> Authority::parse(std::string_view text, std::uint16_t default_port) {
  const std::size_t colon = text.find(':', text.starts_with('[') ? text.find(']') : 0);
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const auto port = colon == std::string_view::npos
                        ? default_port
                        : sys::to_integer<std::uint16_t>(text.substr(colon + 1));
  if (!port || host.empty()) return std::nullopt;
  return Authority{std::string(host), *port};
}

std::string Authority::text() const {
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" +
         std::to_string(port);
}

}  // namespace hutch::http
