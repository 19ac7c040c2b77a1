#pragma once

#include "service/api/operation.hpp"

/// What differs when the caller is a model: it is told what this session's policy does, and the
/// usual slips in its arguments are forgiven.
namespace hutch::api {

std::string instructions(const Setting& setting);

std::string explain_place(const Setting& setting);
std::string explain_commands(const Setting& setting);
std::string explain_jobs(const Setting& setting);
std::string explain_snapshots(const Setting& setting);

/// The schema of an operation's arguments, with the policy's own limit on the timeout.
Json schema_for_models(const Operation& operation, const Limits& limits);

/// Drops nulls, reads numbers and flags that came as strings, and lowers a timeout that is too
/// long. It adds a note for the last.
Json mend_arguments(std::span<const Parameter> parameters, const Json& arguments,
                    const Limits& limits, std::vector<std::string>& notes);

}  // namespace hutch::api
