#pragma once

#include "front/rest/front.hpp"

/// The part of E2B's API that its own sandboxes serve: processes, terminals and files.
namespace hutch::envd {

/// The version of E2B's daemon that the SDKs are told this is. They choose features by it.
inline constexpr const char* kVersion = "0.6.4";

/// What the E2B front knows of the sandbox that a request is for.
struct Sandbox {
  Environment variables;  ///< For every command.
  bool has_image = false;
};

/// Finds the request's sandbox, checks its access token and signs the request in to its session.
using Enter = std::function<rest::Handled<Sandbox>(rest::Request&)>;

/// Its `claims` looks only at the path. It answers every problem in E2B's own form.
std::unique_ptr<rest::Front> make_front(Enter enter);

}  // namespace hutch::envd
