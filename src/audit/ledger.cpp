#include "audit/ledger.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "audit/format.hpp"
#include "base/sys/text.hpp"

namespace hutch::audit {
namespace {

constexpr std::string_view kLedgerMagic = "hutch-audit-shares-1";

/// It is rewritten in place within one sector, so a crash leaves the old text or the new one.
constexpr std::size_t kLedgerSize = 192;

}  // namespace

Result<Ledger> Ledger::open(const sys::Dir& session_dir) {
  Ledger ledger(TRY(session_dir.open_file(kLedgerFile, O_RDWR | O_CREAT)),
                session_dir.path_of(kLedgerFile));
  std::array<char, kLedgerSize> bytes;
  const ssize_t size =
      sys::retry([&] { return pread(ledger.file_.get(), bytes.data(), bytes.size(), 0); });
  if (size < 0) return sys::fail_errno("read", ledger.name_);
  const auto fields = sys::split(std::string_view(bytes.data(), size), " \r\n");
  if (fields.size() != 2 + kShares.size() || fields[0] != kLedgerMagic) return ledger;
  ledger.last_overflowed = sys::to_integer(fields[1]).value_or(0);
  for (std::size_t kind = 0; kind < kShares.size(); ++kind)
    ledger.used_[kind] = sys::to_integer(fields[2 + kind]).value_or(0);
  return ledger;
}

Result<> Ledger::save() const {
  std::string text = std::string(kLedgerMagic) + " " + std::to_string(last_overflowed);
  for (const std::uint64_t bytes : used_) text += " " + std::to_string(bytes);
  text.resize(kLedgerSize, ' ');
  text.back() = '\n';
  return sys::check(sys::retry([&] { return pwrite(file_.get(), text.data(), text.size(), 0); }),
                    "write", name_);
}

}  // namespace hutch::audit
