#include "front/mcp/protocol.hpp"

#include "base/sys/text.hpp"
#include "front/mcp/tools.hpp"
#include "service/api/for_models.hpp"

namespace hutch::mcp {
namespace {

using Audience = api::Operation::Audience;
using json::member;

Json server_info() { return {{"name", "hutch"}, {"version", HUTCH_VERSION}}; }

std::optional<Json> check_revision(const Json& message) {
  const Json& id = member(message, "id");
  const Json& revision = revision_of(message);
  const Json& meta = member(member(message, "params"), "_meta");
  if (!revision.is_string() ||
      !member(meta, "io.modelcontextprotocol/clientCapabilities").is_object()) {
    return fault(id, kInvalidParams,
                 "_meta needs the protocol version and the client's capabilities");
  }
  if (revision == kCurrentRevision) return std::nullopt;
  return fault(id, kUnsupportedVersion, "Unsupported protocol version",
               {{"supported", Json::array({kCurrentRevision})}, {"requested", revision}});
}

}  // namespace

Json fault(const Json& id, Fault code, const std::string& message, Json data) {
  Json error{{"code", static_cast<int>(code)}, {"message", message}};
  if (!data.is_null()) error["data"] = std::move(data);
  Json response{{"jsonrpc", "2.0"}, {"id", id}, {"error", std::move(error)}};
  // Unlike JSON-RPC, MCP allows no null here. An ID that could not be read is left out.
  if (!id.is_string() && !id.is_number()) response.erase("id");
  return response;
}

const Json& revision_of(const Json& message) {
  return member(member(member(message, "params"), "_meta"),
                "io.modelcontextprotocol/protocolVersion");
}

namespace {

std::optional<Json> respond_to_one(const Json& message, const Server& server) {
  const Json& id = member(message, "id");
  const bool has_id = id.is_string() || id.is_number();
  if (message.contains("result") || message.contains("error")) return std::nullopt;
  if (member(message, "jsonrpc") != "2.0" || !member(message, "method").is_string() ||
      has_id != message.contains("id")) {
    return fault(has_id ? id : Json(), kInvalidRequest, "that is not a JSON-RPC request");
  }
  if (!has_id) return std::nullopt;

  const std::string method = json::text(message, "method");
  const Json& params = member(message, "params");
  const bool current =
      method == "server/discover" || (!revision_of(message).is_null() && method != "initialize");
  if (std::optional<Json> refusal = current ? check_revision(message) : std::nullopt)
    return refusal;

  const bool describes =
      method == "initialize" || method == "server/discover" || method == "tools/list";
  const Result<api::Setting> setting = describes ? server.setting() : api::Setting();
  if (!setting) return fault(id, kInternalError, setting.error().message);

  const Json capabilities{{"tools", Json::object()}};
  Json result = Json::object();
  if (method == "initialize") {
    const std::string asked = json::text(params, "protocolVersion");
    result = {
        {"protocolVersion",
         sys::contains(kHandshakeRevisions, asked) ? asked : std::string(kHandshakeRevisions[0])},
        {"capabilities", capabilities},
        {"serverInfo", server_info()},
        {"instructions", api::instructions(*setting)}};
  } else if (method == "server/discover") {
    result = {{"supportedVersions", Json::array({kCurrentRevision})},
              {"capabilities", capabilities},
              {"instructions", api::instructions(*setting)}};
  } else if (method == "tools/list") {
    result = list_tools(*setting, server.content_only);
  } else if (method == "tools/call") {
    const api::Operation* operation = api::find_operation(json::text(params, "name"));
    if (operation == nullptr || operation->audience != Audience::Models) {
      return fault(id, kInvalidParams,
                   "there is no tool " + sys::quoted(json::text(params, "name")));
    }
    const Json& arguments = member(params, "arguments");
    result = tool_result(
        *operation, server.invoke(*operation, arguments.is_null() ? Json::object() : arguments),
        server.content_only);
  } else if (method != "ping" || current) {
    return fault(id, kMethodNotFound, "there is no method " + sys::quoted(method));
  }
  if (current) {
    result["resultType"] = "complete";
    result["_meta"] = {{"io.modelcontextprotocol/serverInfo", server_info()}};
    if (method != "tools/call") result.update({{"ttlMs", 3'600'000}, {"cacheScope", "private"}});
  }
  return Json{{"jsonrpc", "2.0"}, {"id", id}, {"result", std::move(result)}};
}

}  // namespace

std::optional<Json> respond(const Json& message, const Server& server) {
  // Revision 2025-03-26 alone has batches.
  constexpr std::size_t kLargestBatch = 32;
  const auto is_older = [](const Json& part) { return revision_of(part).is_null(); };
  if (!message.is_array() || message.empty() || message.size() > kLargestBatch ||
      !std::all_of(message.begin(), message.end(), is_older)) {
    return respond_to_one(message, server);
  }
  // The responses are all held in memory, so the calls stop once those have grown large.
  std::size_t bytes = 0;
  Server refusing = server;
  refusing.invoke = [](const api::Operation&, const Json&) -> Result<api::Answer> {
    return sys::fail(ErrorCode::TooLarge,
                     "the call was not run, because the batch's answers have passed 16MiB",
                     "Send it again by itself.");
  };
  Json responses = Json::array();
  for (const Json& part : message) {
    if (std::optional<Json> response =
            respond_to_one(part, bytes < kMaxMessage ? server : refusing)) {
      bytes += json::dump(*response).size();
      responses.push_back(*std::move(response));
    }
  }
  if (responses.empty()) return std::nullopt;
  return responses;
}

}  // namespace hutch::mcp
