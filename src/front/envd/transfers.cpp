// The route /files, which gives and takes the bytes of files.

#include "front/envd/gzip.hpp"
#include "front/envd/handlers.hpp"
#include "front/envd/multipart.hpp"

namespace hutch::envd {
namespace {

constexpr const char* kBytesType = "application/octet-stream";
constexpr std::size_t kMostParts = 10'000;

Json attributes_in(const http::Head& head) {
  constexpr std::string_view kHeaderPrefix = "x-metadata-";
  Json attributes = Json::object();
  for (const auto& [header, value] : head.fields) {
    const std::string name = sys::lower(header);
    if (name.starts_with(kHeaderPrefix))
      attributes[std::string(kMetadataPrefix) + name.substr(kHeaderPrefix.size())] = value;
  }
  return attributes;
}

Handled<Json> store(const Call& call, const std::string& given, Source content) {
  if (given.empty()) return invalid("the upload has no path");
  const std::string path = call.locate(given);
  Json arguments{{"path", path}};
  if (const Json attributes = attributes_in(call.exchange().head()); !attributes.empty())
    arguments["attributes"] = json::dump(attributes);
  TRY(call.perform("store_file", arguments, {.input = std::move(content)}));
  // A command may have taken the file away already.
  const Json entry =
      entry_at(call, path).value_or(Json{{"name", sys::name_of(path)}, {"path", path}});
  Json written{
      {"name", json::text(entry, "name")}, {"type", "file"}, {"path", json::text(entry, "path")}};
  if (entry.contains("metadata")) written["metadata"] = json::member(entry, "metadata");
  return written;
}

Handled<Json> store_all(const Call& call, Source body) {
  const http::Head& head = call.exchange().head();
  const std::string path = TRY(call.exchange().query("path")).value_or("");
  const std::string encoding = sys::lower(head.field("content-encoding"));
  if (encoding == "gzip") {
    body = gunzip(std::move(body));
  } else if (!encoding.empty() && encoding != "identity") {
    return unsupported("the Content-Encoding " + sys::quoted(encoding));
  }
  const std::string type = head.field("content-type");
  Json written = Json::array();
  if (!sys::lower(type).starts_with("multipart/")) {
    written.push_back(TRY(store(call, path, std::move(body))));
    return written;
  }
  Multipart form = TRY(Multipart::open(type, std::move(body)));
  const Source content = [&](std::span<char> buffer) { return form.read(buffer); };
  std::size_t parts = 0;
  while (const std::optional<Multipart::Part> part = TRY(form.next())) {
    if (++parts > kMostParts) return invalid("one upload can have up to 10,000 files");
    if (part->name != "file") continue;
    if (!path.empty() && !written.empty())
      return invalid("several files cannot be uploaded to the one path " + sys::quoted(path));
    written.push_back(TRY(store(call, path.empty() ? part->filename : path, content)));
  }
  return written;
}

/// A client reads the response only when it has sent its request.
void skip_rest(const Source& body) {
  std::array<char, 64 << 10> block;
  for (std::size_t skipped = 0; skipped < 64 << 20;) {
    const std::size_t count = body(block).value_or(0);
    if (count == 0) return;
    skipped += count;
  }
}

}  // namespace

Handled<> download(Call& call) {
  rest::Exchange& exchange = call.exchange();
  const std::string path = call.locate(TRY(exchange.query("path")).value_or(""));
  // The model wrote the file, so a browser must not show it as a page of this origin.
  exchange.add_field("Content-Disposition", "attachment");
  const Sink send = [&](std::string_view bytes) -> Result<> {
    TRY(call.check_session());
    return exchange.stream(kBytesType, bytes);
  };
  TRY(call.perform("download_file", {{"path", path}}, {.output = send}));
  if (exchange.status() == 0) {
    exchange.reply(200, kBytesType, "");
  } else {
    exchange.end_stream(kBytesType);
  }
  return {};
}

Handled<> upload(Call& call) {
  const Source body = call.exchange().body();
  Handled<Json> written = store_all(call, [&](std::span<char> buffer) { return body(buffer); });
  if (written || written.error().status != 408) skip_rest(body);
  call.exchange().reply(200, TRY(std::move(written)));
  return {};
}

}  // namespace hutch::envd
