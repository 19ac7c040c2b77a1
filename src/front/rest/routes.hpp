#pragma once

#include <atomic>

#include "front/rest/cancellations.hpp"
#include "front/rest/exchange.hpp"
#include "front/rest/metrics.hpp"
#include "front/rest/registry.hpp"

namespace hutch::rest {

/// What the connections share.
struct Service {
  explicit Service(Settings chosen) : settings(std::move(chosen)) {}

  const Settings settings;
  Registry registry{settings};
  Metrics metrics;
  Cancellations cancellations;
  std::atomic<bool> draining = false;
  std::atomic<bool> cancelling = false;
};

struct Request {
  Service& service;
  Exchange& exchange;
  std::string session;  ///< The ID in its path.
  const api::Operation* operation;
};

struct Route {
  enum class Access : std::uint8_t { Anyone, SessionToken, Operator };
  enum class Body : std::uint8_t { None, Json, Bytes };

  std::string method;
  std::string path;  ///< "{id}" stands for a session's ID.
  std::string name;
  std::string summary;
  Access access;
  Result<> (*handle)(const Request&);
  std::string answer;  ///< A schema's name, or a media type.
  Body body = Body::None;
  std::vector<api::Parameter> members;  ///< Of a JSON body.
  std::string query;                    ///< Its one parameter, if it has one.
  const api::Operation* operation = nullptr;
};

std::span<const Route> routes();
const Json& openapi();

Result<> perform_operation(const Request& request);
Result<> serve_mcp(const Request& request);

Result<> download_file(const Request& request);
Result<> store_file(const Request& request);
Result<> store_upload(const Request& request);
Result<> export_session(const Request& request);
Result<> import_session(const Request& request);

/// A session as a client may see it: without the host's paths and variables.
Json for_clients(Json session);

}  // namespace hutch::rest
