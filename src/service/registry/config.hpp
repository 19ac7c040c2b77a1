#pragma once

#include "service/registry/tenant.hpp"

namespace hutch::registry {

inline constexpr std::size_t kShortestToken = 16;

/// Reads the file of `hutch serve --config`. A tenant that names no policy gets `ceiling`.
Result<std::vector<Tenant>> read_tenants(const std::filesystem::path& file, const Policy& ceiling);

}  // namespace hutch::registry
