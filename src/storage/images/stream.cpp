#include "storage/images/stream.hpp"

#include <unistd.h>

#include <array>
#include <clocale>

#include <boost/crc.hpp>

#include "base/sys/child.hpp"

namespace hutch::images {
namespace {

using namespace std::string_view_literals;

/// libarchive goes on decompressing, up to 25 times, for as long as the result looks compressed,
/// and each level multiplies the work. Compressed files can be joined, so one of these goes first,
/// and then the result begins with a null. Each is what its program makes of that one byte.
constexpr auto kNullInGzip =
    "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\x63\x00\x00\x8d\xef\x02\xd2\x01\x00\x00"
    "\x00"sv;
constexpr auto kNullInZstd = "\x28\xb5\x2f\xfd\x00\x58\x09\x00\x00\x00"sv;
constexpr auto kNullInXz =
    "\xfd\x37\x7a\x58\x5a\x00\x00\x00\xff\x12\xd9\x41\x02\x00\x21\x01\x0c\x00\x00\x00"
    "\x8f\x98\x41\x9c\x01\x00\x00\x00\x00\x00\x00\x00\x00\x01\x11\x01\xad\xa6\x58\x04"
    "\x06\x72\x9e\x7a\x01\x00\x00\x00\x00\x00\x59\x5a"sv;

struct Compression {
  std::string_view name;
  std::string_view magic;
  std::string_view null;
  int (*support)(struct archive*);
};

constexpr std::array kCompressions{
    Compression{"gzip", kNullInGzip.substr(0, 3), kNullInGzip, archive_read_support_filter_gzip},
    Compression{"zstd", kNullInZstd.substr(0, 4), kNullInZstd, archive_read_support_filter_zstd},
    // pzstd begins with a frame that a reader skips.
    Compression{"zstd", "\x50\x2a\x4d\x18", kNullInZstd, archive_read_support_filter_zstd},
    Compression{"xz", kNullInXz.substr(0, 6), kNullInXz, archive_read_support_filter_xz}};

Stream with_first_piece(std::string_view first, Stream rest) {
  return [first, rest = std::move(rest), is_first = true]() mutable -> Result<std::string_view> {
    return std::exchange(is_first, false) ? first : rest();
  };
}

/// libarchive does not check the CRC that ends a gzip file, and a root tar has no other checksum.
class GzipTrailer {
 public:
  void add_input(std::string_view piece) {
    last_ += piece.substr(piece.size() - std::min(piece.size(), kSize));
    last_.erase(0, last_.size() - std::min(last_.size(), kSize));
  }

  void add_output(std::string_view piece) {
    crc_.process_bytes(piece.data(), piece.size());
    size_ += piece.size();
  }

  /// If the size differs, the file is several joined together and this is only the last one's CRC.
  [[nodiscard]] bool shows_damage() const {
    return last_.size() == kSize && number_at(4) == size_ && number_at(0) != crc_.checksum();
  }

 private:
  static constexpr std::size_t kSize = 8;

  [[nodiscard]] std::uint32_t number_at(std::size_t at) const {
    std::uint32_t number = 0;
    for (std::size_t byte = 4; byte-- > 0;)
      number = number << 8 | static_cast<std::uint8_t>(last_[at + byte]);
    return number;
  }

  std::string last_;
  boost::crc_32_type crc_;
  std::uint32_t size_ = 0;
};

class Decompressor {
 public:
  Decompressor(Stream stream, const Compression& compression)
      : compression_(compression), reader_([this, stream = std::move(stream)] {
          return stream().map([this](std::string_view piece) {
            trailer_.add_input(piece);
            return piece;
          });
        }) {}

  Result<> open() {
    // Any other answer means that libarchive would run a program to do it.
    if (compression_.support(reader_.get()) != ARCHIVE_OK) {
      return sys::fail(ErrorCode::HostNotReady, "this system's libarchive was built without " +
                                                    std::string(compression_.name));
    }
    archive_read_support_format_raw(reader_.get());
    TRY(reader_.open("it is damaged or cut short: it cannot be decompressed"));
    TRY(reader_.next_entry());
    return {};
  }

  Result<std::string_view> next() {
    if (has_ended_) return "";
    la_int64_t offset = 0;
    std::string_view piece = TRY(reader_.next_piece(offset));
    if (!std::exchange(is_past_null_, true) && !piece.empty())
      piece = piece.size() > 1 ? piece.substr(1) : TRY(reader_.next_piece(offset));
    has_ended_ = piece.empty();
    if (compression_.name != "gzip") return piece;
    trailer_.add_output(piece);
    if (has_ended_ && trailer_.shows_damage())
      return bad_image("it is damaged: its gzip checksum does not match");
    return piece;
  }

 private:
  const Compression& compression_;
  GzipTrailer trailer_;
  ArchiveReader reader_;
  bool is_past_null_ = false;
  bool has_ended_ = false;
};

/// Fills `buffer` unless the pipe ends first.
Result<std::size_t> read_pipe(const sys::Fd& pipe, std::span<char> buffer, Intake& intake) {
  constexpr std::chrono::milliseconds kPatience{50};
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    TRY(intake.advance());
    if (!sys::wait_readable(pipe.get(), sys::Clock::now() + kPatience)) continue;
    const ssize_t size = read(pipe.get(), &buffer[filled], buffer.size() - filled);
    if (size == 0) break;
    if (size < 0 && errno != EINTR && errno != EAGAIN) return sys::fail_errno("read it");
    filled += std::max<ssize_t>(size, 0);
  }
  return filled;
}

}  // namespace

Stream stream_of(const Blob& blob, Intake& intake) {
  static constexpr std::uint64_t kPiece = 256 << 10;
  return [&blob, &intake, buffer = std::string(std::min(blob.size.value_or(kPiece), kPiece), '\0'),
          done = std::uint64_t{0}]() mutable -> Result<std::string_view> {
    ssize_t size = 0;
    if (!blob.size) {
      size = TRY(read_pipe(blob.file, buffer, intake));
    } else if (const std::size_t wanted = std::min(*blob.size - done, kPiece); wanted > 0) {
      size = sys::retry(
          [&] { return pread(blob.file.get(), buffer.data(), wanted, blob.start + done); });
      TRY(sys::check(size, "read it"));
      if (size == 0) return bad_image("it ends early");
    }
    done += size;
    TRY(intake.advance(size));
    return std::string_view(buffer.data(), size);
  };
}

Result<Stream> decompress(Stream stream) {
  // The first piece lies in the stream's own buffer, so the stream must not be copied after this.
  const auto shared = std::make_shared<Stream>(std::move(stream));
  const std::string_view first = TRY((*shared)());
  Stream whole = with_first_piece(first, [shared] { return (*shared)(); });
  for (const Compression& compression : kCompressions) {
    if (!first.starts_with(compression.magic)) continue;
    const auto decompressor = std::make_shared<Decompressor>(
        with_first_piece(compression.null, std::move(whole)), compression);
    TRY(decompressor->open());
    return Stream([decompressor] { return decompressor->next(); });
  }
  return whole;
}

HashedStream::HashedStream(Stream stream) : stream_(std::move(stream)) { SHA256Init(&context_); }

Result<std::string_view> HashedStream::next() {
  const std::string_view piece = TRY(stream_());
  if (!piece.empty())
    SHA256Update(&context_, reinterpret_cast<const std::uint8_t*>(piece.data()), piece.size());
  return piece;
}

Result<std::string> HashedStream::finish() {
  for (bool has_more = true; has_more;) has_more = !TRY(next()).empty();
  std::array<char, SHA256_DIGEST_STRING_LENGTH> digits;
  return SHA256End(&context_, digits.data());
}

sys::Failure ArchiveReader::failure() const {
  if (stream_error_) return sys::Failure(*stream_error_);
  return bad_image("it is damaged or cut short: " + archive::reason(handle_));
}

Result<> ArchiveReader::open(std::string complaint) {
  const auto supply = [](struct archive*, void* self, const void** bytes) -> la_ssize_t {
    auto& reader = *static_cast<ArchiveReader*>(self);
    const Result<std::string_view> piece = reader.stream_();
    if (!piece && !reader.stream_error_) reader.stream_error_ = piece.error();
    if (!piece) return ARCHIVE_FATAL;
    *bytes = piece->data();
    return static_cast<la_ssize_t>(piece->size());
  };
  if (archive_read_open(get(), this, nullptr, supply, nullptr) == ARCHIVE_OK) return {};
  return stream_error_ ? failure() : bad_image(std::move(complaint));
}

Result<archive_entry*> ArchiveReader::next_entry() {
  archive_entry* entry = nullptr;
  const int status = read_header(get(), &entry);
  if (stream_error_ || (status < ARCHIVE_OK && status != ARCHIVE_WARN)) return failure();
  return status == ARCHIVE_EOF ? nullptr : entry;
}

Result<std::string_view> ArchiveReader::next_piece(la_int64_t& offset) {
  const void* bytes = nullptr;
  std::size_t size = 0;
  int status = ARCHIVE_OK;
  while (status == ARCHIVE_OK && size == 0)
    status = archive_read_data_block(get(), &bytes, &size, &offset);
  if (stream_error_ || status < ARCHIVE_OK) return failure();
  return status == ARCHIVE_EOF ? "" : std::string_view(static_cast<const char*>(bytes), size);
}

// In a UTF-8 locale, such as Python's, libarchive would normalise the names.
int read_header(struct archive* reader, archive_entry** entry) {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const locale_t before = uselocale(plain);
  const int status = archive_read_next_header(reader, entry);
  uselocale(before);
  return status;
}

}  // namespace hutch::images
