// The extension module hutch._native. The package around it is the public interface.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/sys/clock.hpp"
#include "base/sys/text.hpp"
#include "hutch/forward.hpp"
#include "hutch/pool.hpp"
#include "policy/keys.hpp"
#include "service/api/operation.hpp"
#include "session/home.hpp"
#include "session/labels.hpp"
#include "session/relocation.hpp"

namespace nb = nanobind;

namespace hutch::python {
namespace {

nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }
std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

const char* name_of(Stream stream) { return stream == Stream::Stdout ? "stdout" : "stderr"; }

template <class T>
T or_raise(Result<T> result) {
  if (result) return sys::unwrap(std::move(result));
  const nb::object error = nb::module_::import_("hutch.errors")
                               .attr("from_json")(json::dump(json::view(result.error())));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

/// Runs C++ without the GIL. An exception from a Python callback is raised once the C++ returns.
class Unlocked {
 public:
  template <class Work>
  auto run(Work work) {
    auto result = [&] {
      const nb::gil_scoped_release unlocked;
      return work();
    }();
    if (raised_) std::rethrow_exception(raised_);
    return or_raise(std::move(result));
  }

  /// Calls Python with the GIL held. Returns false if the callback or a signal handler raised.
  template <class Callback>
  bool call_back(Callback callback) {
    const nb::gil_scoped_acquire locked;
    try {
      if (raised_) return false;
      if (PyErr_CheckSignals() < 0) throw nb::python_error();
      callback();
      return true;
    } catch (...) {
      raised_ = std::current_exception();
      return false;
    }
  }

  /// Whether the caller has cancelled the work, or a callback or a signal handler has raised.
  bool is_interrupted(const nb::callable& is_cancelled) {
    bool asked = false;
    return !call_back([&] { asked = nb::cast<bool>(is_cancelled()); }) || asked;
  }

  /// `read` takes a size and gives bytes.
  Source source(const nb::callable& read) {
    return [&](std::span<char> buffer) -> Result<std::size_t> {
      std::size_t count = 0;
      const bool worked = call_back([&] {
        const auto bytes = nb::cast<nb::bytes>(read(buffer.size()));
        count = std::string_view(bytes.c_str(), bytes.size()).copy(buffer.data(), buffer.size());
      });
      return worked ? Result<std::size_t>(count) : sys::Failure(Error{});
    };
  }

 private:
  std::exception_ptr raised_;
};

Host host_for(const std::string& helpers) {
  Host host = or_raise(Host::from_environment());
  host.helpers = helpers;
  return host;
}

class Running {
 public:
  Running(Session session, Command command, bool streams) {
    if (streams)
      command.on_output = [this](Stream stream, std::string_view bytes) {
        output_.emplace_back(stream, bytes);
      };
    process_ = Unlocked().run([&] { return session.spawn(std::move(command)); });
  }

  /// Gives the new output, and the result if it has ended.
  nb::tuple poll(int milliseconds) {
    const sys::Instant deadline = sys::Clock::now() + std::chrono::milliseconds(milliseconds);
    std::optional<RunResult> result = Unlocked().run([&] {
      while (true) {
        auto step = process_.value().poll(std::chrono::milliseconds(sys::poll_timeout(deadline)));
        if (!step || *step || !output_.empty() || sys::Clock::now() >= deadline) return step;
      }
    });
    nb::list output;
    for (const auto& [stream, bytes] : std::exchange(output_, {})) {
      output.append(nb::make_tuple(name_of(stream), to_bytes(bytes)));
    }
    if (!result) return nb::make_tuple(output, nb::none());
    const nb::bytes out = to_bytes(std::exchange(result->out, {}));
    const nb::bytes err = to_bytes(std::exchange(result->err, {}));
    return nb::make_tuple(output, nb::make_tuple(json::dump(json::view(*result)), out, err));
  }

  [[nodiscard]] std::vector<std::pair<int, bool>> descriptors() const {
    std::vector<std::pair<int, bool>> waits;
    for (const pollfd& wait : process_.value().descriptors())
      waits.emplace_back(wait.fd, wait.events == POLLOUT);
    return waits;
  }

  void cancel() { process_.value().cancel(); }

  void close() {
    std::optional<Process> process = std::exchange(process_, std::nullopt);
    const nb::gil_scoped_release unlocked;
    process.reset();
  }

 private:
  std::vector<std::pair<Stream, std::string>> output_;
  std::optional<Process> process_;
};

/// Each call works on a copy of the session, so that another thread may close this meanwhile.
class Handle {
 public:
  explicit Handle(Session session) : session_(std::move(session)) {}

  template <class Work>
  auto with(Work work) const {
    Unlocked unlocked;
    return unlocked.run([&, copy = std::optional(session())]() mutable {
      auto result = work(*copy, unlocked);
      copy.reset();
      return result;
    });
  }

  [[nodiscard]] Session session() const {
    if (!session_) throw nb::value_error("the session is closed");
    return *session_;
  }

  void close() {
    std::optional<Session> session = std::exchange(session_, std::nullopt);
    const nb::gil_scoped_release unlocked;
    session.reset();
  }

 private:
  std::optional<Session> session_;
};

Handle open_session(const std::string& helpers, const std::optional<std::string>& id,
                    const std::optional<std::string>& toml, const nb::bytes& workspace, int archive,
                    const Labels& labels) {
  const Host host = host_for(helpers);
  const std::optional<Policy> policy =
      toml ? std::optional(or_raise(Policy::parse(*toml))) : std::nullopt;
  const auto open = [&, dir = from_bytes(workspace)] {
    if (!id) return Session::temporary(host, policy.value_or(Policy()), dir);
    if (!dir.empty()) return Session::in_directory(host, *id, dir, policy);
    return archive < 0 ? Session::open_or_create(host, *id, policy)
                       : Session::import_from(host, *id, archive, policy.value_or(Policy()));
  };
  return Handle(Unlocked().run([&]() -> Result<Session> {
    if (labels.empty()) return open();
    TRY(session::check_labels(labels));
    const bool is_new = !id || !Session::open(host, *id);
    Session session = TRY(open());
    if (is_new) TRY(session.set_labels(labels));
    return session;
  }));
}

Handle fork_session(const Handle& handle, const std::optional<std::string>& id,
                    const std::optional<std::string>& snapshot) {
  // `fork_from` would take an empty name for none.
  if (id) or_raise(session::check_name("session ID", *id));
  if (snapshot) or_raise(session::check_name("snapshot name", *snapshot));
  return Handle(handle.with([&](Session& session, auto&) {
    return session.fork_from(snapshot.value_or(""), id.value_or(""));
  }));
}

std::string call(const Handle& handle, const std::string& name, const std::string& text,
                 const nb::callable& is_cancelled, const nb::object& on_output) {
  const bool streams = !on_output.is_none();
  const api::Operation* operation = api::find_operation(name);
  return handle.with([&](Session& session, Unlocked& unlocked) -> Result<std::string> {
    if (operation == nullptr)
      return sys::fail(ErrorCode::NotFound, "there is no operation " + sys::quoted(name));
    const json::Json arguments = TRY(json::parse(text));
    const auto cancelled = [&] { return unlocked.is_interrupted(is_cancelled); };
    Command defaults;
    if (streams) {
      defaults.on_output = [&](Stream stream, std::string_view bytes) {
        unlocked.call_back([&] { on_output(name_of(stream), to_bytes(bytes)); });
      };
    }
    return json::dump(TRY(operation->call({session, arguments, defaults, cancelled},
                                          api::Operation::Audience::Programs))
                          .data);
  });
}

void define_sessions(nb::module_& module) {
  nb::class_<Handle>(module, "Session")
      .def_prop_ro("id", [](const Handle& handle) { return handle.session().id(); })
      .def("close", &Handle::close)
      .def("call", call, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("policy",
           [](const Handle& handle) {
             return handle.with([](Session& session, auto&) { return session.policy(); }).to_toml();
           })
      .def("set_policy",
           [](const Handle& handle, const std::string& toml) {
             const Policy policy = or_raise(Policy::parse(toml));
             handle.with([&](Session& session, auto&) { return session.set_policy(policy); });
           })
      .def("read",
           [](const Handle& handle, const nb::bytes& path, const nb::callable& write,
              bool is_folder) {
             handle.with([&, name = from_bytes(path)](Session& session, Unlocked& unlocked) {
               const Sink sink = [&](std::string_view bytes) {
                 return unlocked.call_back([&] { write(to_bytes(bytes)); }) ? Result<>()
                                                                            : sys::Failure(Error{});
               };
               return is_folder ? session.read_folder(name, sink) : session.read_file(name, sink);
             });
           })
      .def("write",
           [](const Handle& handle, const nb::bytes& path, const nb::callable& read, bool as_upload,
              bool executable) {
             handle.with([&, name = from_bytes(path)](Session& session, Unlocked& unlocked) {
               const Source source = unlocked.source(read);
               if (as_upload) return session.upload(name, source, executable);
               return executable ? session.write_program(name, source)
                                 : session.write_file(name, source);
             });
           })
      .def("write_folder",
           [](const Handle& handle, const nb::bytes& path, const nb::callable& read,
              bool as_upload) {
             handle.with([&, name = from_bytes(path)](Session& session, Unlocked& unlocked) {
               return as_upload ? session.upload_folder(name, unlocked.source(read))
                                : session.write_folder(name, unlocked.source(read));
             });
           })
      .def("export",
           [](const Handle& handle, int fd) {
             handle.with([&](Session& session, auto&) { return session.export_to(fd); });
           })
      .def("fork", fork_session, nb::arg().none(), nb::arg().none())
      .def("forward", [](const Handle& handle, std::uint16_t port, std::uint16_t local_port) {
        return handle.with(
            [&](Session& session, auto&) { return Forward::open(session, port, local_port); });
      });
  nb::class_<Forward>(module, "Forward").def_prop_ro("port", &Forward::port);
  module.def("open_session", open_session, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg());
}

void define_relocation(nb::module_& module) {
  using Text = const std::string&;
  module.def("save_history", [](Text helpers, Text id, const nb::bytes& directory) {
    Unlocked().run([&, host = host_for(helpers), path = from_bytes(directory)] {
      return session::save_history(host, id, path);
    });
  });
  module.def("import_with_history", [](Text helpers, Text id, Text toml, int archive,
                                       const nb::bytes& directory) {
    const Policy policy = or_raise(Policy::parse(toml));
    return Handle(Unlocked().run([&, host = host_for(helpers), path = from_bytes(directory)] {
      return session::import_with_history(host, id, archive, policy, path);
    }));
  });
  module.def("rename_session", [](Text helpers, Text id, Text new_id) {
    Unlocked().run(
        [&, host = host_for(helpers)] { return session::rename_session(host, id, new_id); });
  });
}

void define_pools(nb::module_& module) {
  nb::class_<Pool>(module, "Pool")
      .def("session",
           [](Pool& pool) { return Handle(Unlocked().run([&] { return pool.session(); })); })
      .def("stats",
           [](const Pool& pool) {
             const PoolStats stats = pool.stats();
             return nb::make_tuple(stats.size, stats.ready, stats.hits, stats.misses,
                                   stats.failures);
           })
      .def("close", &Pool::close, nb::call_guard<nb::gil_scoped_release>());
  module.def(
      "open_pool",
      [](const std::string& helpers, const std::optional<std::string>& toml, std::size_t size) {
        const Host host = host_for(helpers);
        const Policy policy = toml ? or_raise(Policy::parse(*toml)) : Policy();
        return Unlocked().run([&] { return Pool::create(host, policy, size); });
      },
      nb::arg(), nb::arg().none(), nb::arg());
}

void define_processes(nb::module_& module) {
  const auto start = [](Running* self, const Handle& handle, const nb::bytes& line,
                        const std::vector<nb::bytes>& argv, const Environment& environment,
                        const nb::bytes& cwd, std::optional<std::int64_t> timeout,
                        const nb::bytes& input, bool changes, bool streams,
                        const std::string& shell, const std::string& user) {
    Command command{.line = from_bytes(line),
                    .environment = environment,
                    .cwd = from_bytes(cwd),
                    .input = from_bytes(input),
                    .list_changes = changes,
                    .shell = shell,
                    .user = user};
    for (const nb::bytes& word : argv) command.argv.push_back(from_bytes(word));
    if (timeout) command.timeout.emplace(*timeout);
    new (self) Running(handle.session(), std::move(command), streams);
  };
  nb::class_<Running>(module, "Process")
      .def("__init__", start, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def("poll", &Running::poll)
      .def("descriptors", &Running::descriptors)
      .def("cancel", &Running::cancel)
      .def("close", &Running::close);
}

/// Runs an import or a pull, and gives the image as JSON.
template <class Work>
std::string make_image(const nb::callable& on_step, const nb::callable& is_cancelled, Work work) {
  Unlocked unlocked;
  const ImageProgress progress{
      [&](std::string_view step) { unlocked.call_back([&] { on_step(sys::valid_utf8(step)); }); },
      [&] { return unlocked.is_interrupted(is_cancelled); }};
  return json::dump(json::view(unlocked.run([&] { return work(progress); })));
}

void define_images(nb::module_& module) {
  using Text = const std::string&;
  module.def("import_image", [](Text helpers, Text name, const nb::bytes& source,
                                const nb::callable& on_step, const nb::callable& is_cancelled) {
    return make_image(
        on_step, is_cancelled,
        [&, host = host_for(helpers), path = from_bytes(source)](const ImageProgress& progress) {
          return Images::import_from(host, name, path, progress);
        });
  });
  module.def("pull_image", [](Text helpers, Text reference, Text name, const nb::callable& on_step,
                              const nb::callable& is_cancelled) {
    return make_image(on_step, is_cancelled,
                      [&, host = host_for(helpers)](const ImageProgress& progress) {
                        return Images::pull(host, reference, name, progress);
                      });
  });
  module.def("list_images", [](Text helpers) {
    return json::dump(
        json::view(Unlocked().run([host = host_for(helpers)] { return Images::list(host); })));
  });
  module.def("show_image", [](Text helpers, Text name) {
    return json::dump(json::view(
        Unlocked().run([&, host = host_for(helpers)] { return Images::show(host, name); })));
  });
  module.def("delete_image", [](Text helpers, Text name) {
    Unlocked().run([&, host = host_for(helpers)] {
      return Images::remove(host, name).and_then([&] { return Session::collect(host, {}); });
    });
  });
  module.def("image_layers", [](Text helpers) {
    return Unlocked().run([host = host_for(helpers)] { return Images::layers(host); });
  });
  module.def(
      "save_image", [](Text helpers, Text name, int archive, const std::set<std::string>& known) {
        Unlocked().run(
            [&, host = host_for(helpers)] { return Images::save(host, name, archive, known); });
      });
  module.def("load_image", [](Text helpers, int archive) {
    Unlocked().run([&, host = host_for(helpers)] { return Images::load(host, archive); });
  });
}

void define_host(nb::module_& module) {
  module.def("check_policy", [](const std::string& toml) { or_raise(Policy::parse(toml)); });
  module.def("layer_policy", [](const std::string& defaults, const std::string& toml) {
    // The profile gives every other key its default, so it is settled first.
    const Policy named = Policy::of(or_raise(Policy::parse(defaults)).profile);
    const Profile profile = or_raise(policy::overlay(named, toml)).profile;
    const Policy base = or_raise(Policy::parse(defaults, profile));
    return or_raise(policy::overlay(base, toml)).to_toml();
  });
  module.def("memory_limit",
             [](const std::string& toml) { return or_raise(Policy::parse(toml)).limits.memory; });
  module.def("image_of", [](const std::string& toml) {
    return or_raise(Policy::parse(toml)).filesystem.image;
  });
  module.def("home", [] { return to_bytes(or_raise(Host::from_environment()).home.native()); });
  module.def("doctor", [](const std::string& helpers) {
    return Unlocked().run([host = host_for(helpers)]() -> Result<std::string> {
      return json::dump(json::view(doctor(host)));
    });
  });
  module.def("list_sessions", [](const std::string& helpers) {
    return json::dump(
        json::view(Unlocked().run([host = host_for(helpers)] { return Session::list(host); })));
  });
  module.def("delete_session", [](const std::string& helpers, const std::string& id) {
    Unlocked().run([&, host = host_for(helpers)] { return Session::remove(host, id); });
  });
}

}  // namespace
}  // namespace hutch::python

NB_MODULE(_native, module) {
  // A session that a program never closed is cleared up by the next one, and is not worth a
  // warning.
  nb::set_leak_warnings(false);
  hutch::python::define_sessions(module);
  hutch::python::define_relocation(module);
  hutch::python::define_pools(module);
  hutch::python::define_processes(module);
  hutch::python::define_images(module);
  hutch::python::define_host(module);
}
