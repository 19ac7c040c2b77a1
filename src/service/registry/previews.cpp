#include "service/registry/previews.hpp"

#include "audit/chain.hpp"
#include "base/sys/dir.hpp"
#include "base/sys/lock.hpp"
#include "base/sys/random.hpp"
#include "base/sys/text.hpp"

namespace hutch::registry {
namespace {

constexpr const char* kPreviews = "previews";
constexpr std::string_view kPreviewFormat = "hutch-preview-1\n";
constexpr std::size_t kMaxPreviews = 100;

/// A preview's ID is the start of its hash.
constexpr std::size_t kPreviewIdSize = 16;

std::filesystem::path previews_of(const std::filesystem::path& home, const std::string& session) {
  return home / "sessions" / session / kPreviews;
}

std::string text_of(const Preview& preview) {
  std::string text(kPreviewFormat);
  text += "port " + std::to_string(preview.port) + "\n";
  text += "expires " + (preview.expires ? std::to_string(*preview.expires) : "never") + "\n";
  if (!preview.issuer.empty()) text += "issuer " + preview.issuer + "\n";
  return text;
}

/// Gives nothing if its file is missing, or if it has expired.
Result<std::optional<Preview>> read_preview(const Host& host, const std::string& session,
                                            const std::string& hash) {
  const Result<std::string> text =
      sys::Dir::open(previews_of(host.home, session)).and_then([&](const sys::Dir& previews) {
        return previews.read(hash);
      });
  if (!text && text.error().system_error == ENOENT) return std::nullopt;
  if (!text) return sys::Failure(text.error());
  const auto port = sys::to_integer<std::uint16_t>(sys::field(*text, "port").value_or(""));
  const std::string_view expires = sys::field(*text, "expires").value_or("");
  const Preview preview{session, port.value_or(0), sys::to_integer<std::int64_t>(expires),
                        std::string(sys::field(*text, "issuer").value_or(""))};
  if (!text->starts_with(kPreviewFormat) || !port || (!preview.expires && expires != "never"))
    return sys::fail(ErrorCode::SessionDamaged, "a preview is stored in an unknown format");
  if (preview.expires && *preview.expires <= std::time(nullptr)) return std::nullopt;
  return preview;
}

/// The session that the home's link for `hash` leads to, if there is such a link.
Result<std::optional<std::string>> session_of_preview(const Host& host, const std::string& hash) {
  const Result<std::string> target = sys::read_link(host.home / kPreviews / hash);
  if (target) return sys::name_of(sys::parent_of(sys::parent_of(*target)));
  if (target.error().system_error == ENOENT) return std::nullopt;
  return sys::Failure(target.error());
}

Result<> remove_preview(const Host& host, const std::string& session, const std::string& hash) {
  // The file goes first, since that is what closes the preview.
  for (const auto& path : {previews_of(host.home, session) / hash, host.home / kPreviews / hash}) {
    if (unlink(path.c_str()) < 0 && errno != ENOENT) return sys::fail_errno("close a preview");
  }
  return {};
}

/// Says whether the preview is still there. One that cannot be read is left alone.
bool keep_if_open(const Host& host, const std::string& session, const std::string& hash) {
  const Result<std::optional<Preview>> preview = read_preview(host, session, hash);
  return !preview || preview->has_value() || !remove_preview(host, session, hash);
}

Result<> link_preview(const Host& host, const std::string& session, const std::string& hash) {
  const sys::Dir home = TRY(sys::Dir::open(host.home));
  TRY(home.make_dir_if_missing(kPreviews));
  const sys::Dir links = TRY(home.open_dir(kPreviews));
  const std::string target = previews_of("..", session) / hash;
  TRY(sys::check(symlinkat(target.c_str(), links.fd().get(), hash.c_str()), "store a preview"));
  return sys::check(fsync(links.fd().get()), "store a preview");
}

}  // namespace

Capped<OpenedPreview> open_preview(const Host& host, const Session& session, std::uint16_t port,
                                   std::optional<std::int64_t> expires, const std::string& issuer) {
  Result<sys::Dir> opened = sys::Dir::open(session.directory());
  // If the session has been deleted, that path is gone or is another session's.
  TRY(session.info());
  const sys::Dir dir = TRY(std::move(opened));
  TRY(dir.make_dir_if_missing(kPreviews));
  const sys::Dir previews = TRY(dir.open_dir(kPreviews));
  const auto lock = TRY(sys::FileLock::take_in_time(previews.fd(), LOCK_EX, "the previews"));
  const std::string name = session.directory().filename();
  std::size_t count = 0;
  for (const sys::Dir::Entry& entry : TRY(previews.entries()))
    count += keep_if_open(host, name, entry.name) ? 1 : 0;
  if (count >= kMaxPreviews) {
    return tl::make_unexpected(
        Refusal({ErrorCode::TooLarge, "the session has 100 previews open", "Close one first."},
                Refusal::Cap::Session));
  }

  std::string secret;
  for (int part = 0; part < 3; ++part) secret += TRY(sys::random_name());
  const std::string hash = audit::sha256({secret});
  // The file comes first, since a sweep removes any link that leads nowhere.
  TRY(previews.replace_file(hash, text_of({name, port, expires, issuer})));
  TRY(link_preview(host, name, hash).or_else([&](const Error&) {
    (void)remove_preview(host, name, hash);
  }));
  return OpenedPreview{secret, hash.substr(0, kPreviewIdSize)};
}

Result<std::optional<Preview>> find_preview(const Host& host, const std::string& secret) {
  const std::string hash = audit::sha256({secret});
  const std::optional<std::string> session = TRY(session_of_preview(host, hash));
  if (!session) return std::nullopt;
  return read_preview(host, *session, hash);
}

Result<> close_previews(const Host& host, const std::string& session,
                        const std::optional<std::string>& id) {
  bool found = false;
  const Result<sys::Dir> previews = sys::Dir::open(previews_of(host.home, session));
  if (!previews && previews.error().system_error != ENOENT) return sys::Failure(previews.error());
  if (previews) {
    const auto lock = TRY(sys::FileLock::take_in_time(previews->fd(), LOCK_EX, "the previews"));
    for (const sys::Dir::Entry& entry : TRY(previews->entries())) {
      if (id && entry.name.substr(0, kPreviewIdSize) != *id) continue;
      if (id && !keep_if_open(host, session, entry.name)) continue;
      TRY(remove_preview(host, session, entry.name));
      found = true;
    }
    TRY(sys::check(fsync(previews->fd().get()), "close a preview"));
  }
  if (found || !id) return {};
  return sys::fail(ErrorCode::NotFound, "the session has no open preview " + sys::quoted(*id));
}

void sweep_previews(const Host& host) {
  const Result<sys::Dir> links = sys::Dir::open(host.home / kPreviews);
  if (!links) return;
  (void)links->for_each_entry([&](std::string_view name, unsigned char) -> Result<> {
    const std::string hash(name);
    if (const auto session = session_of_preview(host, hash).value_or(std::nullopt))
      keep_if_open(host, *session, hash);
    return {};
  });
}

}  // namespace hutch::registry
