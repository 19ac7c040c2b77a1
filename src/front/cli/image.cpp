#include "hutch/image.hpp"

#include <atomic>
#include <csignal>
#include <thread>

#include "base/sys/clock.hpp"
#include "base/sys/text.hpp"
#include "front/cli/session.hpp"
#include "policy/units.hpp"

namespace hutch::cli {
namespace {

struct ImageOptions {
  std::string name, source;
  std::vector<std::string> names;
};

/// Takes every Ctrl-C, SIGTERM and SIGHUP from now on, and gives the last one's number or 0. A
/// thread waits for them, so that they interrupt none of the import's system calls.
const std::atomic<int>& take_stop_signals_on_thread() {
  static std::atomic<int> taken = 0;
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action {};
    // One that the caller chose to ignore, as nohup does, stays ignored.
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    for (int number = 0; sigwait(&signals, &number) == 0;) taken = number;
  }).detach();
  return taken;
}

/// Shows progress once `quiet` has passed, and then prints the image's name.
Result<int> bring_in_image(const Context& context, std::chrono::seconds quiet,
                           const std::function<Result<ImageInfo>(const ImageProgress&)>& work) {
  const std::atomic<int>& signal = take_stop_signals_on_thread();
  const sys::Instant quiet_until = sys::Clock::now() + quiet;
  const Result<ImageInfo> image = work({[&](std::string_view step) {
                                          if (sys::Clock::now() >= quiet_until) say(step);
                                        },
                                        [&] { return signal != 0; }});
  if (image) return context.report(json::view(*image), image->name + "\n");
  if (signal == 0) return sys::Failure(image.error());
  if (!context.json) say("interrupted; nothing was kept");
  TRY(context.report(json::view(image.error()), {}));
  return 128 + signal;
}

std::string size_of_image(const ImageInfo& image) {
  std::uint64_t bytes = 0;
  for (const LayerInfo& layer : image.layers) bytes += layer.bytes;
  return policy::approximate_size(bytes);
}

std::string kind_of_image(const ImageInfo& image) {
  return image.is_template ? "template" : "image";
}

Result<int> list_images(Context& context) {
  constexpr std::size_t kShortId = 12;
  const std::vector<ImageInfo> images = TRY(Images::list(context.host));
  std::vector<std::vector<std::string>> rows{{"NAME", "KIND", "ID", "SIZE", "CREATED"}};
  for (const ImageInfo& image : images) {
    rows.push_back({image.name, kind_of_image(image), image.id.substr(0, kShortId),
                    size_of_image(image), json::timestamp(image.created)});
  }
  return context.report(json::view(json::ImageList{images}), table(rows));
}

Result<int> show_image(const ImageOptions& options, const Context& context) {
  const ImageInfo image = TRY(Images::show(context.host, options.name));
  std::vector<std::vector<std::string>> rows{
      {"Name", image.name},     {"Kind", kind_of_image(image)},
      {"ID", image.id},         {"Created", json::timestamp(image.created)},
      {"Source", image.source}, {"Size", size_of_image(image)}};
  if (image.has_system) {
    rows.push_back({"User", image.user.empty() ? "root" : image.user});
  } else {
    rows.push_back({"Programs", "the host's"});
  }
  if (!image.working_directory.empty()) rows.push_back({"Directory", image.working_directory});
  for (const auto& [name, value] : image.environment)
    rows.push_back({"Variable", name + "=" + value});
  for (const LayerInfo& layer : image.layers)
    rows.push_back({"Layer", layer.id + "  " + policy::approximate_size(layer.bytes)});
  return context.report(json::view(image), table(rows));
}

/// One that cannot be deleted does not save the others.
Result<> delete_images(const Host& host, const std::vector<std::string>& names) {
  std::optional<Error> failed;
  for (const std::string& name : names) {
    const Result<> removed = Images::remove(host, name);
    if (!removed && failed) failed->message += "; " + removed.error().message;
    if (!removed && !failed) failed = removed.error();
  }
  return failed ? sys::Failure(*failed) : Result<>();
}

}  // namespace

void define_image(Parser parser) {
  using std::chrono::seconds;
  auto& options = parser.make<ImageOptions>();
  parser.verb("import", "Make an image from a file or a directory")
      .required("NAME", options.name, "What to call it")
      .required("SOURCE", options.source,
                "An OCI layout or archive, a `docker save` archive, a root tar or a directory; - "
                "is standard input")
      .does([&](Context& context) {
        return bring_in_image(context, seconds(1), [&](const ImageProgress& progress) {
          return Images::import_from(context.host, options.name,
                                     options.source == "-" ? "/dev/stdin" : options.source,
                                     progress);
        });
      });
  parser.verb("pull", "Fetch an image from a registry, Docker or Podman, with skopeo")
      .required("REFERENCE", options.source, "Such as debian:13 or docker-daemon:task:latest")
      .optional("NAME", "", options.name, "What to call it; the reference unless given")
      .does([&](Context& context) {
        return bring_in_image(context, seconds(0), [&](const ImageProgress& progress) {
          return Images::pull(context.host, options.source, options.name, progress);
        });
      });
  parser.verb("list", "List the images and templates").does(list_images);
  parser.verb("show", "Show an image's settings and layers")
      .required("NAME", options.name, "The image or template")
      .does([&](Context& context) { return show_image(options, context); });
  parser.verb("delete", "Delete images that no session uses")
      .required("NAME", options.names, "The images or templates")
      .does([&](Context& context) {
        return done(context, delete_images(context.host, options.names));
      });
  parser.verb("gc", "Free the layers that no image or session uses").does([](Context& context) {
    return done(context, Session::collect(context.host, {}).map([](const auto&) {}));
  });
}

}  // namespace hutch::cli
