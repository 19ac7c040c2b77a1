#pragma once

#include "isolation/vm/files.hpp"

namespace hutch::isolation::vm {

/// Each process that shares the virtual machine has one of these, and asks the relay by itself.
class Guest final : public isolation::Guest, public std::enable_shared_from_this<Guest> {
 public:
  Guest(Link link, std::uint64_t largest_file)
      : link_(std::move(link)), files_(link_, largest_file) {}

  /// Whether the `share` of one of these made it.
  static bool has_shared(const Handover& handover);
  static Result<std::shared_ptr<Guest>> join(Handover handover);

  Result<sys::Local<isolation::Execution>> execute(
      const Command& command, std::shared_ptr<const Rules> rules,
      std::optional<std::chrono::milliseconds> timeout) override;
  Result<sys::Local<isolation::Execution>> adopt(std::string_view handover, std::span<sys::Fd> fds,
                                                 std::shared_ptr<const Rules> rules) override;
  [[nodiscard]] const Files& files() const override { return files_; }
  [[nodiscard]] Result<sys::Fd> connect(std::uint16_t port) const override;
  [[nodiscard]] bool is_alive() const override { return link_.box()->is_alive(); }
  [[nodiscard]] int death() const override { return link_.box()->death(); }
  [[nodiscard]] Result<Handover> share() const override;
  void drop_spares() override {}

  [[nodiscard]] const Link& link() const { return link_; }

 private:
  Link link_;
  Files files_;
};

}  // namespace hutch::isolation::vm
