#include "audit/chain.hpp"

#include <sha2.h>
#include <unistd.h>

#include <array>

#include "audit/format.hpp"
#include "audit/time.hpp"
#include "base/sys/text.hpp"

namespace hutch::audit {
namespace {

constexpr std::string_view kTorn = R"(,"torn":)";
constexpr std::string_view kHash = R"(,"hash":")";
constexpr std::string_view kClosing = R"("})";
constexpr std::size_t kHashSize = 64;
constexpr std::string_view kHeadMagic = "hutch-audit-head-1";
constexpr std::size_t kHeadSize = 128;

std::string_view opening_of(Format format) {
  return format == Format::Consecutive ? R"({"v":1,"seq":)" : R"({"v":2,"seq":)";
}

bool is_hash(std::string_view text) {
  return text.size() == kHashSize && text.find_first_not_of("0123456789abcdef") == text.npos;
}

/// Takes `key` and the number after it off the front of `text`.
std::optional<std::uint64_t> take_number(std::string_view& text, std::string_view key) {
  const std::size_t end = text.find(',', key.size());
  if (!text.starts_with(key) || end == text.npos) return std::nullopt;
  const auto number = sys::to_integer(text.substr(key.size(), end - key.size()));
  text.remove_prefix(end);
  return number;
}

}  // namespace

std::string sha256(std::initializer_list<std::string_view> pieces) {
  SHA2_CTX context;
  SHA256Init(&context);
  for (const std::string_view piece : pieces) {
    SHA256Update(&context, reinterpret_cast<const std::uint8_t*>(piece.data()), piece.size());
  }
  std::array<char, SHA256_DIGEST_STRING_LENGTH> digits;
  return SHA256End(&context, digits.data());
}

std::string extend(Link& link, Format format, std::uint64_t sequence, std::uint64_t torn,
                   std::string_view members) {
  std::string line(opening_of(format));
  link.sequence = sequence;
  line += std::to_string(sequence);
  if (torn > 0) line.append(kTorn).append(std::to_string(torn));
  line.append(R"(,"time":")").append(to_timestamp(now())).append("\"").append(members);
  link.hash = sha256({link.hash, line});
  line.append(kHash).append(link.hash).append(kClosing).append("\n");
  return line;
}

std::optional<Sealed> Sealed::from(std::string_view line) {
  constexpr std::size_t kSealSize = kHash.size() + kHashSize + kClosing.size();
  if (line.size() < kSealSize) return std::nullopt;
  const std::string_view hashed = line.substr(0, line.size() - kSealSize);
  const std::string_view seal = line.substr(hashed.size());
  const std::string_view hash = seal.substr(kHash.size(), kHashSize);
  if (!seal.starts_with(kHash) || !is_hash(hash) || !seal.ends_with(kClosing)) return std::nullopt;
  const Format format =
      line.starts_with(opening_of(Format::Spread)) ? Format::Spread : Format::Consecutive;
  const auto sequence = take_number(line, opening_of(format));
  if (!sequence) return std::nullopt;
  return Sealed{
      format, {*sequence, std::string(hash)}, take_number(line, kTorn).value_or(0), hashed};
}

bool Sealed::is_numbered_after(const Link& previous) const {
  return format == Format::Spread ? link.sequence > previous.sequence
                                  : link.sequence == previous.sequence + 1;
}

bool Sealed::is_hashed_after(const Link& previous) const {
  return sha256({previous.hash, hashed}) == link.hash;
}

bool is_torn(const Line& line, const Link& previous) {
  // After a power failure the unwritten end of a file can read as anything, so any last line
  // without a newline counts. One with a newline got it from an append that was torn in its turn.
  if (!line.terminated) return true;
  const auto starts_like = [&](std::string_view opening) {
    return line.text.starts_with(opening) || opening.starts_with(line.text);
  };
  return starts_like(opening_of(Format::Spread)) ||
         starts_like(std::string(opening_of(Format::Consecutive)) +
                     std::to_string(previous.sequence + 1) + ",");
}

Result<std::optional<Head>> Head::read(const sys::Fd& file, std::string_view name) {
  std::array<char, 2 * kHeadSize> bytes;
  const ssize_t size = sys::retry([&] { return pread(file.get(), bytes.data(), bytes.size(), 0); });
  if (size < 0) return sys::fail_errno("read", name);
  const auto fields = sys::split(std::string_view(bytes.data(), size), " \r\n");
  if (fields.size() != 4 || fields[0] != kHeadMagic || !is_hash(fields[2])) return std::nullopt;
  const auto sequence = sys::to_integer(fields[1]);
  const auto log_size = sys::to_integer(fields[3]);
  if (!sequence || !log_size) return std::nullopt;
  return Head{{*sequence, std::string(fields[2])}, *log_size};
}

Result<> Head::write(const sys::Fd& file, std::string_view name) const {
  std::string text = std::string(kHeadMagic) + " " + std::to_string(link.sequence) + " " +
                     link.hash + " " + std::to_string(log_size);
  text.resize(kHeadSize, ' ');
  text.back() = '\n';
  return sys::check(sys::retry([&] { return pwrite(file.get(), text.data(), text.size(), 0); }),
                    "write", name);
}

}  // namespace hutch::audit
