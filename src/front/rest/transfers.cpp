// The routes whose bodies are bytes, which stream through in flat memory.

#include <thread>

#include "base/sys/transfer.hpp"
#include "front/rest/routes.hpp"

namespace hutch::rest {
namespace {

using Need = Registry::Need;
using sys::pour;

Result<> acknowledge(const Request& request, const Result<>& stored) {
  TRY(stored);
  request.exchange.reply(200, Json::object());
  return {};
}

}  // namespace

Result<> download_file(const Request& request) {
  constexpr std::string_view kType = "application/octet-stream";
  const std::string path = TRY(request.exchange.query("path"));
  const Registry::Lease lease = TRY(request.service.registry.lease(request.session, Need::Sandbox));
  TRY(lease.session().read_file(
      path, [&](std::string_view bytes) { return request.exchange.stream(kType, bytes); }));
  request.exchange.end_stream(kType);
  return {};
}

Result<> store_file(const Request& request) {
  const std::string path = TRY(request.exchange.query("path"));
  const Registry::Lease lease = TRY(request.service.registry.lease(request.session, Need::Sandbox));
  return acknowledge(request, lease.session().write_file(path, request.exchange.body()));
}

Result<> store_upload(const Request& request) {
  const std::string name = TRY(request.exchange.query("name"));
  const Registry::Lease lease = TRY(request.service.registry.lease(request.session, Need::Files));
  return acknowledge(request, lease.session().upload(name, request.exchange.body()));
}

Result<> export_session(const Request& request) {
  constexpr std::string_view kType = "application/x-tar";
  const Registry::Lease lease = TRY(request.service.registry.lease(request.session, Need::Files));
  sys::Pipe pipe = TRY(sys::Pipe::make());
  Result<> packed;
  std::jthread packer([&, writer = std::move(pipe.writer)]() mutable {
    packed = lease.session().export_to(writer.get());
    writer.close();
  });
  const Result<std::uint64_t> sent = pour(source_of(pipe.reader.get()), [&](auto bytes) {
    return request.exchange.stream(kType, bytes);
  });
  pipe.reader.close();
  packer.join();
  TRY(packed);
  TRY(sent);
  request.exchange.end_stream(kType);
  return {};
}

Result<> import_session(const Request& request) {
  Registry& registry = request.service.registry;
  const Policy policy = TRY(registry.narrowed(TRY(request.exchange.query("policy", ""))));
  sys::Pipe pipe = TRY(sys::Pipe::make());
  std::jthread feeder([&, writer = std::move(pipe.writer)]() mutable {
    (void)pour(request.exchange.body(), sink_of(writer.get()));
    writer.close();
  });
  const Result<Session> made = registry.add([&] {
    return Session::import_from(request.service.settings.host, request.session, pipe.reader.get(),
                                policy);
  });
  pipe.reader.close();
  feeder.join();
  request.exchange.reply(200, json::view(TRY(TRY(made).info())));
  return {};
}

}  // namespace hutch::rest
