#pragma once

#include <functional>
#include <span>

#include "hutch/policy.hpp"
#include "policy/document.hpp"

namespace hutch::policy {

/// One key of a policy file: how it is read, written and compared.
struct Key {
  std::string_view name;  ///< Dotted.
  std::function<Result<>(const Value&, Policy&)> read;

  /// As TOML; empty if it is unset.
  std::function<std::string(const Policy&)> write;

  /// Whether the second policy's value allows no more than the first's. Null if it has no order.
  std::function<Result<bool>(const Policy&, const Policy&)> narrows;
};

std::span<const Key> keys();

/// Sets one key from the text of a flag.
Result<> set_key(Policy& policy, std::string_view name, const std::string& text);

/// `base`, with each key that the TOML has in place of its own.
Result<Policy> overlay(Policy base, std::string_view toml);

/// Reads a policy file's text. Its errors name the file.
Result<std::string> read_policy_file(const std::string& file);

/// "limits.memory: 4GiB -> 1GiB", for each key that differs. Variables' values are left out.
std::vector<std::string> differences(const Policy& before, const Policy& after);

/// `PolicyConflict` if `after` allows anything that `before` does not.
Result<> check_narrower(const Policy& before, const Policy& after);

/// Only the keys that differ from `base`, if one is given.
std::string to_toml(const Policy& policy, const Policy* base = nullptr);

Result<std::vector<Mount>> read_mounts(const Value& list);
Result<Environment> read_environment(const Value& table);

}  // namespace hutch::policy
