#pragma once

#include "service/api/operation.hpp"

/// The Model Context Protocol, apart from how its messages travel. The current revision sends its
/// version with each request, and older ones begin with a handshake. No state is kept for either.
namespace hutch::mcp {

using json::Json;

inline constexpr std::size_t kMaxMessage = 16 << 20;
inline constexpr std::string_view kCurrentRevision = "2026-07-28";
inline constexpr std::array<std::string_view, 4> kHandshakeRevisions{"2025-11-25", "2025-06-18",
                                                                     "2025-03-26", "2024-11-05"};

enum Fault : std::int16_t {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParams = -32602,
  kInternalError = -32603,
  kHeaderMismatch = -32020,
  kUnsupportedVersion = -32022,
};

Json fault(const Json& id, Fault code, const std::string& message, Json data = {});

/// The revision that a request carries, or null if it relies on a handshake.
const Json& revision_of(const Json& message);

/// The session that the tools work in.
struct Server {
  std::function<Result<api::Answer>(const api::Operation&, const Json& arguments)> invoke;
  std::function<Result<api::Setting>()> setting;

  /// Some clients give the model only the structured result if there is one, and so no images.
  bool content_only = false;
};

/// The response, or nothing for a notification.
std::optional<Json> respond(const Json& message, const Server& server);

}  // namespace hutch::mcp
