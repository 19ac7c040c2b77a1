// The operations that move archives. The bytes pass through a pipe, so memory use stays constant.

#include <thread>

#include "base/sys/fd.hpp"
#include "base/sys/transfer.hpp"
#include "service/api/handlers.hpp"

namespace hutch::api {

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
  const Policy policy = TRY(call.registry.narrowed(json::text(call.arguments, "policy")));
  sys::Pipe pipe = TRY(sys::Pipe::make());
  std::jthread feeder([&, writer = std::move(pipe.writer)]() mutable {
    // If the input fails, the import reports an archive that was cut short.
    (void)sys::pour(call.input, sink_of(writer.get()));
    writer.close();
  });
  const Capped<Session> made = call.registry.add([&] {
    return Session::import_from(call.registry.host(), call.id, pipe.reader.get(), policy);
  });
  pipe.reader.close();
  feeder.join();
  return Answer{json::view(TRY(TRY(made).info()))};
}

}  // namespace hutch::api
