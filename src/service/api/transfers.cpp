// The operations that move archives. The bytes pass through a pipe, so memory use stays constant.

#include <sys/mman.h>

#include <thread>

#include "base/sys/fd.hpp"
#include "base/sys/text.hpp"
#include "base/sys/transfer.hpp"
#include "service/api/handlers.hpp"
#include "storage/archive/tar.hpp"

namespace hutch::api {
namespace {

/// An archive names the image that it lies on, and an import would start from that one. This reads
/// enough of the archive to refuse an image that the tenant may not use, and gives what it read.
Result<std::string> check_archives_image(const registry::Tenant& tenant, const Source& input) {
  std::string start(1 << 20, '\0');
  std::size_t size = 0;
  for (std::size_t got = 1; got > 0 && size < start.size(); size += got)
    got = TRY(input(std::span(start).subspan(size)));
  start.resize(size);
  const sys::Fd copy = TRY(sys::Fd::adopt(memfd_create("archive", MFD_CLOEXEC), "hold an archive"));
  TRY(sys::write_all(copy.get(), start, "an archive"));
  lseek(copy.get(), 0, SEEK_SET);
  const auto incoming = TRY(archive::Incoming::open(copy.get()));
  const std::string image(sys::field(incoming->note(), "image").value_or(""));
  if (image.empty() || tenant.may_use_image(image)) return start;
  return sys::fail(ErrorCode::NotFound, "there is no image " + sys::quoted(image),
                   "Name the archive's image in filesystem.image.");
}

}  // namespace

Result<Answer> export_session(const Call& call) {
  sys::Pipe pipe = TRY(sys::Pipe::make());
  Result<> packed;
  std::jthread packer([&, writer = std::move(pipe.writer)]() mutable {
    packed = call.session.export_to(writer.get());
    writer.close();
  });
  const Result<std::uint64_t> sent = sys::pour(source_of(pipe.reader.get()), call.output);
  pipe.reader.close();
  packer.join();
  TRY(sent);
  return done(packed);
}

Capped<Answer> import_session(const RegistryCall& call) {
  const auto owner = TRY(call.registry.owner_of(call.id));
  const Policy policy =
      TRY(registry::narrowed(call.registry.host(), *owner, json::text(call.arguments, "policy")));
  const bool image_is_known = call.caller.is_operator() || !policy.filesystem.image.empty();
  const std::string start = image_is_known ? "" : TRY(check_archives_image(*owner, call.input));
  sys::Pipe pipe = TRY(sys::Pipe::make());
  std::jthread feeder([&, writer = std::move(pipe.writer)]() mutable {
    // If the input fails, the import reports an archive that was cut short.
    const Sink sink = sink_of(writer.get());
    if (sink(start)) (void)sys::pour(call.input, sink);
    writer.close();
  });
  const Capped<Session> made = call.registry.add(call.id, [&] {
    return Session::import_from(call.registry.host(), call.id, pipe.reader.get(), policy);
  });
  pipe.reader.close();
  feeder.join();
  return Answer{json::view(TRY(TRY(made).info()))};
}

}  // namespace hutch::api
