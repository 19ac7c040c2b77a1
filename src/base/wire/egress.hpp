#pragma once

#include "base/wire/codec.hpp"

/// Between a sandbox's owner and its proxy, which is confined and has no files of its own.
namespace hutch::wire {

/// The proxy's descriptors: orders come in on the first, and its questions go out on the second.
inline constexpr int kProxyOrdersFd = 3;
inline constexpr int kProxyQuestionsFd = 4;

/// Replaces the rules, for open connections too. The reply is `Authorities`.
struct SetRules {
  std::string toml;
  std::uint32_t millicores = 0;  ///< The most CPU that the proxy may use.
  WIRE_FIELDS(toml, millicores)
};

struct Authorities {
  std::string pem;             ///< What the sandbox should trust: the host's, and the proxy's own.
  std::string java_key_store;  ///< The same, for the JVM.
  WIRE_FIELDS(pem, java_key_store)
};

/// Comes with the socket to accept on. The reply is `Done`.
struct Listen {};

using ProxyOrder = std::variant<SetRules, Listen>;

/// For the audit log. The reply, `Done`, says that it has been written.
struct Passed {
  std::string method;
  std::string host;
  std::uint16_t port = 0;
  std::string path;
  std::string denial;
  std::int32_t status = 0;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  WIRE_FIELDS(method, host, port, path, denial, status, sent, received)
};

/// The reply is the secret, as a string.
struct AskSecret {
  std::string from_env;
  std::string from_file;
  WIRE_FIELDS(from_env, from_file)
};

using ProxyQuestion = std::variant<Passed, AskSecret>;

}  // namespace hutch::wire
