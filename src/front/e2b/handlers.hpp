#pragma once

#include "front/e2b/call.hpp"

namespace hutch::e2b {

using enum api::Parameter::Type;

inline constexpr std::chrono::seconds kUsualTimeout{300};

// Making sandboxes.
Handled<> create_sandbox(const Call& call);
Handled<> fork_sandbox(const Call& call);

/// Whether the template stands for the server's own policy, and so names no image.
bool is_built_in(const std::string& template_name);

/// The timeout in a checked body. The routes without "/v2" have a shorter one unless told.
std::chrono::seconds timeout_in(const Call& call, const Json& body);

/// The variables in a member of a checked body, if commands may be given them.
Result<Environment> variables_in(const Json& body, const char* member);

/// `pausedRetentionSeconds` in a checked body.
Result<std::optional<std::chrono::seconds>> retention_in(const Json& body);

// A sandbox's life.
Handled<> connect_sandbox(const Call& call);
Handled<> pause_sandbox(const Call& call);
Handled<> set_timeout(const Call& call);
Handled<> refresh_sandbox(const Call& call);
Handled<> set_retention(const Call& call);
Handled<> kill_sandbox(const Call& call);

// Describing sandboxes.
Handled<> show_sandbox(const Call& call);
Handled<> list_sandboxes(const Call& call);
Handled<> show_metrics(const Call& call);

/// A session's limits in E2B's terms, from the answer to `describe`.
Json size_of(const Json& described);

/// What a client needs to reach a sandbox.
Json connection_to(const std::string& id, const Record& record);

/// Sends the page of `items` that the query asks for. Each item comes after its key in the order.
Handled<> reply_with_page(const Call& call, std::vector<std::pair<std::string, Json>> items,
                          bool ascending);

// Snapshots, which are hutch's templates.
Handled<> create_snapshot(const Call& call);
Handled<> list_snapshots(const Call& call);
Handled<> delete_snapshot(const Call& call);
Handled<> show_alias(const Call& call);

/// Describes the image that a template's name stands for.
Handled<Json> find_image(const Call& call, const std::string& template_name);

// The code interpreter.
Handled<> execute_code(const Call& call);
Handled<> create_context(const Call& call);
Handled<> list_contexts(const Call& call);
Handled<> restart_context(const Call& call);
Handled<> remove_context(const Call& call);

/// The context that a request to run code chooses. A shell's `count` includes this cell.
Handled<Context> context_for(const Call& call, const Record& record, const Json& body);

// The network.
Handled<> update_network(const Call& call);

/// Narrows the session's network rules to what the record asks for.
Handled<> narrow_network(const Call& call, const Record& record, const Json& described);

}  // namespace hutch::e2b
