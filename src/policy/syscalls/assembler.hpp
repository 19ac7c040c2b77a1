#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <vector>

namespace hutch::syscalls {

/// Writes classic BPF from its end to its start, so that every jump's target is known already.
/// Each method adds code and gives the label at which that code begins.
class Assembler {
 public:
  using Label = std::size_t;

  static constexpr std::uint32_t low(int argument) {
    return offsetof(seccomp_data, args) + sizeof(std::uint64_t) * argument;
  }
  static constexpr std::uint32_t high(int argument) { return low(argument) + 4; }

  Label give(std::uint32_t action) {
    const auto [known, fresh] = results_.try_emplace(action);
    if (fresh) known->second = add({BPF_RET | BPF_K, 0, 0, action});
    return known->second;
  }

  Label if_equal(std::uint32_t value, Label yes, Label no) { return jump(BPF_JEQ, value, yes, no); }
  Label if_at_least(std::uint32_t value, Label yes, Label no) {
    return jump(BPF_JGE, value, yes, no);
  }
  Label if_any_bit(std::uint32_t mask, Label yes, Label no) {
    return jump(BPF_JSET, mask, yes, no);
  }
  Label if_one_of(std::initializer_list<std::uint32_t> values, Label yes, Label no) {
    for (const std::uint32_t value : values) no = if_equal(value, yes, no);
    return no;
  }

  /// These two run on into `next`.
  Label load(std::uint32_t offset, Label next) {
    return before(next, {BPF_LD | BPF_W | BPF_ABS, 0, 0, offset});
  }
  Label mask(std::uint32_t bits, Label next) {
    return before(next, {BPF_ALU | BPF_AND | BPF_K, 0, 0, bits});
  }

  Label if_argument_is(int argument, std::uint64_t value, Label yes, Label no) {
    const Label upper = load(high(argument), if_equal(value >> 32, yes, no));
    return load(low(argument), if_equal(static_cast<std::uint32_t>(value), upper, no));
  }

  /// The program, which starts at the last label given.
  [[nodiscard]] std::vector<sock_filter> finish() const {
    return {reversed_.rbegin(), reversed_.rend()};
  }

 private:
  Label add(sock_filter instruction) {
    reversed_.push_back(instruction);
    return reversed_.size() - 1;
  }

  Label before(Label next, sock_filter instruction) {
    if (distance(next) != 0) add({BPF_JMP | BPF_JA, 0, 0, distance(next)});
    return add(instruction);
  }

  /// A conditional jump can skip only 255 instructions, so a longer one goes by way of a plain
  /// jump.
  Label within_reach(Label target) {
    Label& nearest = nearest_.try_emplace(target, target).first->second;
    if (distance(nearest) >= UINT8_MAX) nearest = add({BPF_JMP | BPF_JA, 0, 0, distance(target)});
    return nearest;
  }

  Label jump(std::uint16_t test, std::uint32_t value, Label yes, Label no) {
    yes = within_reach(yes);
    no = within_reach(no);
    return add({static_cast<std::uint16_t>(BPF_JMP | test | BPF_K),
                static_cast<std::uint8_t>(distance(yes)), static_cast<std::uint8_t>(distance(no)),
                value});
  }

  [[nodiscard]] std::uint32_t distance(Label target) const { return reversed_.size() - 1 - target; }

  std::vector<sock_filter> reversed_;
  std::map<std::uint32_t, Label> results_;
  std::map<Label, Label> nearest_;
};

}  // namespace hutch::syscalls
