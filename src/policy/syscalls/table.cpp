#include "policy/syscalls/table.hpp"

#include <algorithm>

#include "base/sys/text.hpp"

namespace hutch::syscalls {
namespace {

constexpr void for_each_word(std::string_view text, auto visit) {
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(' '), text.size());
    visit(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

constexpr std::uint64_t hash_of(std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

constexpr void for_each_call(Arch arch, auto visit) {
  int number = 0;
  const auto next = [&](std::string_view name) {
    if (name != "-") visit(number, name);
    ++number;
  };
  for_each_word(arch == Arch::X8664 ? kX8664Names : kAarch64Names, next);
  number = kFirstShared;
  for_each_word(kSharedNames, next);
}

// By the compiler, so that a start pays nothing for the list being made of names.
constexpr std::array<Rule, kTableSize> tabulate(Arch arch) {
  constexpr std::size_t kSlots = 2048;
  std::array<std::uint64_t, kSlots> hashes{};
  std::array<Rule, kSlots> listed{};
  const auto slot_of = [&](std::string_view name) {
    const std::uint64_t hash = hash_of(name);
    std::size_t slot = hash % kSlots;
    while (hashes[slot] != 0 && hashes[slot] != hash) slot = (slot + 1) % kSlots;
    hashes[slot] = hash;
    return slot;
  };
  for (const Group& group : kAllowlist) {
    for_each_word(group.names, [&](std::string_view name) { listed[slot_of(name)] = group.rule; });
  }
  std::array<Rule, kTableSize> rules{};
  for_each_call(arch,
                [&](int number, std::string_view name) { rules[number] = listed[slot_of(name)]; });
  return rules;
}

}  // namespace

const std::array<Rule, kTableSize>& rules_for(Arch arch) {
  static constexpr auto kX8664 = tabulate(Arch::X8664);
  static constexpr auto kAarch64 = tabulate(Arch::Aarch64);
  return arch == Arch::X8664 ? kX8664 : kAarch64;
}

std::optional<int> number_of(std::string_view name, Arch arch) {
  std::optional<int> found;
  for_each_call(arch, [&](int number, std::string_view known) {
    if (known == name) found = number;
  });
  return found;
}

std::string_view name_of(int number, Arch arch) {
  std::string_view found;
  for_each_call(arch, [&](int known, std::string_view name) {
    if (known == number) found = name;
  });
  return found;
}

std::vector<std::string_view> all_names() {
  std::vector<std::string_view> names;
  for (const Arch arch : {Arch::X8664, Arch::Aarch64}) {
    for_each_call(arch, [&](int, std::string_view name) { names.push_back(name); });
  }
  return names;
}

bool can_be_added(std::string_view name) {
  if (sys::contains(sys::split(kNeverAdded, " "), name)) return false;
  return std::ranges::none_of(kAllowlist, [&](const Group& group) {
    const bool guarded = group.rule != Rule::Allow && group.rule != Rule::Absent &&
                         group.rule != Rule::Addressed && group.rule != Rule::SendTo;
    return guarded && sys::contains(sys::split(group.names, " "), name);
  });
}

}  // namespace hutch::syscalls
