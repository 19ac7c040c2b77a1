#include "audit/encode.hpp"

#include <algorithm>
#include <cstring>

#include "audit/chain.hpp"
#include "audit/format.hpp"
#include "base/sys/text.hpp"

namespace hutch::audit {
namespace {

/// Which bytes of `text` belong to a secret; empty if none do. Secrets may overlap.
std::vector<bool> find_secrets(std::string_view text, std::span<const std::string> secrets) {
  std::vector<bool> found;
  for (const std::string& secret : secrets) {
    if (secret.size() < kMinSecret) continue;
    std::string_view rest = text;
    while (rest.size() >= secret.size()) {
      const void* match = memmem(rest.data(), rest.size(), secret.data(), secret.size());
      if (match == nullptr) break;
      const std::size_t start = static_cast<const char*>(match) - text.data();
      found.resize(text.size());
      std::fill_n(found.begin() + static_cast<long>(start), secret.size(), true);
      rest = text.substr(start + secret.size());
    }
  }
  return found;
}

std::string hide(std::string_view text, std::span<const std::string> secrets) {
  const std::vector<bool> secret = find_secrets(text, secrets);
  if (secret.empty()) return std::string(text);
  std::string hidden;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (!secret[index]) {
      hidden += text[index];
    } else if (index == 0 || !secret[index - 1]) {
      hidden += "[secret]";
    }
  }
  return hidden;
}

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
  explicit Encoder(std::span<const std::string> secrets) : secrets_(secrets) {}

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
    if (whole.size() > kMaxCommand) {
      number("full_bytes", whole.size());
      name("full_sha256", sha256({whole}));
    }
    text("cwd", event.cwd);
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
    text("method", event.method);
    text("host", event.host);
    number("port", event.port);
    text("path", event.path);
    key("allowed") += event.denial.empty() ? "true" : "false";
    text("denial", event.denial);
    number("status", event.status);
    number("sent_bytes", event.sent);
    number("received_bytes", event.received);
  }

  // These two return the command uncut. Secrets go first, or a cut could leave the start of one
  // and the hash could confirm a guess.
  std::string line(std::string_view command) {
    std::string whole = hide(command, secrets_);
    quote(key("line"), whole, kMaxCommand);
    return whole;
  }

  std::string argv(const std::vector<std::string>& arguments) {
    std::string whole;
    key("argv") += '[';
    for (const std::string& argument : arguments) {
      const std::string hidden = hide(argument, secrets_);
      if (whole.size() < kMaxCommand) quote(separate(), hidden, kMaxCommand - whole.size());
      whole.append(hidden).push_back('\0');
    }
    json_ += ']';
    return whole;
  }

  void item(std::string_view value) { quote(json_, hide(value, secrets_), kMaxText); }

  void item(const Blocked& blocked) {
    json_ += '{';
    name("layer", to_string(blocked.layer));
    text("action", blocked.action);
    text("target", blocked.target);
    number("count", blocked.count);
    text("hint", blocked.hint);
    json_ += '}';
  }

  void item(const Activity& activity) {
    json_ += '{';
    name("kind", name_of(kActivityKinds, activity.kind));
    if (activity.kind == Activity::Kind::Blocked) {
      number("blocked", activity.blocked);
    } else {
      text("target", activity.target);
    }
    number("at_us", activity.at.count());
    number("count", activity.count);
    json_ += '}';
  }

  template <class Item>
  void list(std::string_view label, const std::vector<Item>& items) {
    const std::size_t end = (key(label) += '[').size() + kMaxList;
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
    quote(key(label), hide(value, secrets_), limit);
  }

  std::span<const std::string> secrets_;
  std::string json_;
  std::size_t omitted_ = 0;
};

}  // namespace

std::string encode(const Event& event, std::span<const std::string> secrets) {
  return Encoder(secrets).encode(event);
}

}  // namespace hutch::audit
