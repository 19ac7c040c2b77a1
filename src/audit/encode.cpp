#include "audit/encode.hpp"

#include <algorithm>

#include "audit/chain.hpp"
#include "audit/format.hpp"
#include "audit/secrets.hpp"
#include "base/sys/text.hpp"

namespace hutch::audit {
namespace {

/// Appends the characters that start in the first `limit` bytes of `text`, as a JSON string.
void quote(std::string& json, std::string_view text, std::size_t limit) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  json += '"';
  std::size_t index = 0;
  while (index < std::min(text.size(), limit)) {
    const auto byte = static_cast<unsigned char>(text[index]);
    const std::size_t size = sys::character_size(text.substr(index));
    if (size == 0) {
      json += "\uFFFD";
    } else if (size > 1) {
      json += text.substr(index, size);
    } else if (byte == '"' || byte == '\\' || byte == '\n' || byte == '\t') {
      json += {'\\', byte == '\n' ? 'n' : (byte == '\t' ? 't' : text[index])};
    } else if (byte < 0x20 || byte == 0x7f) {
      json += {'\\', 'u', '0', '0', kDigits[byte >> 4], kDigits[byte & 0xf]};
    } else {
      json += text[index];
    }
    index += std::max<std::size_t>(size, 1);
  }
  json += index < text.size() ? "…\"" : "\"";
}

class Encoder {
 public:
  /// Each limit on a text or a list is halved `halvings` times.
  Encoder(const Secrets& secrets, int halvings) : secrets_(secrets), halvings_(halvings) {}

  std::string encode(const Event& event) && {
    name("event", kEventNames[event.index()]);
    std::visit([&](const auto& alternative) { members(alternative); }, event);
    if (omitted_ > 0) number("omitted", omitted_);
    return std::move(json_);
  }

 private:
  void members(const SessionEvent& event) {
    name("action", name_of(kSessionActions, event.action));
    text("detail", event.detail);
  }

  void members(const PolicySet& event) {
    name("reason", name_of(kPolicyReasons, event.reason));
    text("toml", event.toml, kMaxPolicy);
    list("differences", event.differences);
  }

  void members(const CommandStarted& event) {
    const std::string whole = event.argv.empty() ? line(event.line) : argv(event.argv);
    if (whole.size() > reduced(kMaxCommand)) {
      number("full_bytes", whole.size());
      name("full_sha256", sha256({whole}));
    }
    text("cwd", event.cwd);
    if (!event.user.empty()) text("user", event.user);
    list("variables", event.variables);
    key("background") += event.background ? "true" : "false";
  }

  void members(const CommandEnded& event) {
    number("started", event.started);
    name("outcome", to_string(event.outcome));
    number("exit_code", event.exit_code);
    key("signal") += event.signal ? std::to_string(*event.signal) : "null";
    number("duration_us", event.duration.count());
    number("cpu_us", event.usage.cpu.count());
    number("peak_memory_bytes", event.usage.peak_memory);
    number("leftovers", event.leftovers);
    list("blocked", event.blocked);
    list("activity", event.activity);
  }

  void members(const FileTransfer& event) {
    name("action", name_of(kFileActions, event.action));
    text("path", event.path);
    number("bytes", event.bytes);
  }

  void members(const NetworkRequest& event) {
    text("method", event.method, kMaxMethod);
    quote(key("host"), secrets_.hide_in_host(event.host), reduced(kMaxHost));
    number("port", event.port);
    text("path", event.path, kMaxRequestText);
    key("allowed") += event.denial.empty() ? "true" : "false";
    text("denial", event.denial, kMaxRequestText);
    number("status", event.status);
    number("sent_bytes", event.sent);
    number("received_bytes", event.received);
  }

  void members(const ApplicationDenial& event) {
    text("layer", event.layer, kMaxHost);
    key("blocked") += "[{";
    name("layer", "application");
    text("action", event.action, kMaxHost);
    text("target", event.target);
    number("count", 1);
    text("hint", event.hint);
    json_ += "}]";
  }

  /// Passing a target in a variable must not hide it. So only a part of one is ever hidden.
  void target(Layer layer, std::string_view value) {
    std::string shown(value);
    if (layer == Layer::Filesystem) shown = secrets_.hide_in_path(value);
    if (layer == Layer::Network) {
      const std::size_t path = std::min(value.find('/'), value.size());
      shown = secrets_.hide_in_host(value.substr(0, path)) + secrets_.hide(value.substr(path));
    }
    quote(key("target"), shown, reduced(kMaxText));
  }

  // These two return the command uncut. Secrets go first, or a cut could leave the start of one
  // and the hash could confirm a guess.
  std::string line(std::string_view command) {
    std::string whole = secrets_.hide(command);
    quote(key("line"), whole, reduced(kMaxCommand));
    return whole;
  }

  std::string argv(const std::vector<std::string>& arguments) {
    const std::size_t limit = reduced(kMaxCommand);
    std::string whole;
    key("argv") += '[';
    for (const std::string& argument : arguments) {
      const std::string hidden = secrets_.hide(argument);
      if (whole.size() < limit) quote(separate(), hidden, limit - whole.size());
      whole.append(hidden).push_back('\0');
    }
    json_ += ']';
    return whole;
  }

  void item(std::string_view value) { quote(json_, secrets_.hide(value), reduced(kMaxText)); }

  void item(const Blocked& blocked) {
    json_ += '{';
    name("layer", to_string(blocked.layer));
    quote(key("action"), blocked.action, reduced(kMaxText));
    target(blocked.layer, blocked.target);
    number("count", blocked.count);
    text("hint", blocked.hint);
    json_ += '}';
  }

  void item(const Activity& activity) {
    json_ += '{';
    name("kind", name_of(kActivityKinds, activity.kind));
    if (activity.kind == Activity::Kind::Blocked) {
      number("blocked", activity.blocked);
    } else if (activity.kind == Activity::Kind::Read) {
      quote(key("target"), activity.target, reduced(kMaxText));
    } else {
      target(Layer::Filesystem, activity.target);
    }
    number("at_us", activity.at.count());
    number("count", activity.count);
    json_ += '}';
  }

  template <class Item>
  void list(std::string_view label, const std::vector<Item>& items) {
    const std::size_t end = (key(label) += '[').size() + reduced(kMaxList);
    std::size_t written = 0;
    for (; written < items.size() && json_.size() < end; ++written) {
      separate();
      item(items[written]);
    }
    omitted_ += items.size() - written;
    json_ += ']';
  }

  std::string& separate() {
    return json_.ends_with('{') || json_.ends_with('[') ? json_ : json_ += ',';
  }
  std::string& key(std::string_view label) {
    return separate().append("\"").append(label).append("\":");
  }
  void number(std::string_view label, auto value) { key(label) += std::to_string(value); }
  void name(std::string_view label, std::string_view value) { quote(key(label), value, kMaxText); }
  void text(std::string_view label, std::string_view value, std::size_t limit = kMaxText) {
    quote(key(label), secrets_.hide(value), reduced(limit));
  }

  [[nodiscard]] std::size_t reduced(std::size_t limit) const {
    constexpr std::size_t kShortest = 32;
    return std::max(limit >> halvings_, kShortest);
  }

  const Secrets& secrets_;
  int halvings_;
  std::string json_;
  std::size_t omitted_ = 0;
};

}  // namespace

std::string encode(const Event& event, std::span<const std::string> secrets, std::size_t room) {
  constexpr int kMostHalvings = 13;
  const Secrets hidden(secrets);
  for (int halvings = 0;; ++halvings) {
    std::string members = Encoder(hidden, halvings).encode(event);
    if (members.size() <= room || halvings == kMostHalvings) return members;
  }
}

}  // namespace hutch::audit
