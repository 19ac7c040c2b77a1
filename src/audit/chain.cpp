#include "audit/chain.hpp"

#include <sha2.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>

#include "audit/format.hpp"
#include "audit/time.hpp"
#include "base/sys/text.hpp"

namespace hutch::audit {
namespace {

constexpr std::string_view kOpening = R"({"v":1,"seq":)";
constexpr std::string_view kTorn = R"(,"torn":)";
constexpr std::string_view kHash = R"(,"hash":")";
constexpr std::string_view kClosing = R"("})";
constexpr std::size_t kHashSize = 64;
constexpr std::string_view kHeadMagic = "hutch-audit-head-1";
constexpr std::size_t kHeadSize = 128;
static_assert(kFormatVersion == 1);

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

std::string extend(Link& link, std::uint64_t torn, std::string_view members) {
  std::string line(kOpening);
  line += std::to_string(++link.sequence);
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
  const auto sequence = take_number(line, kOpening);
  if (!sequence) return std::nullopt;
  return Sealed{{*sequence, std::string(hash)}, take_number(line, kTorn).value_or(0), hashed};
}

bool Sealed::follows(const Link& previous) const {
  return link.sequence == previous.sequence + 1 && sha256({previous.hash, hashed}) == link.hash;
}

bool is_torn(const Line& line, const Link& previous) {
  // After a power failure the unwritten end of a file can read as anything, so any last line
  // without a newline counts. One with a newline got it from an append that was torn in its turn.
  if (!line.terminated) return true;
  const std::string opening = std::string(kOpening) + std::to_string(previous.sequence + 1) + ",";
  return line.text.starts_with(opening) || opening.starts_with(line.text);
}

std::optional<Head> Head::read(const sys::Fd& file) {
  std::array<char, 2 * kHeadSize> bytes;
  const ssize_t size = sys::retry([&] { return pread(file.get(), bytes.data(), bytes.size(), 0); });
  if (size < 0) return std::nullopt;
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
