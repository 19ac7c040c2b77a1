#pragma once

#include <sha2.h>

#include <optional>

#include "base/sys/fd.hpp"
#include "storage/archive/format.hpp"
#include "storage/images/intake.hpp"

/// Reads bytes once, from start to end, so that they can come from a pipe and be of any size.
namespace hutch::images {

/// Gives the next piece, which is valid until the next call. An empty piece is the end.
using Stream = std::function<Result<std::string_view>()>;

/// A file, or a part of one.
struct Blob {
  sys::Fd file;
  std::uint64_t start = 0;
  std::optional<std::uint64_t> size;  ///< Nothing for a pipe.
};

/// `blob` must outlast the result.
Stream stream_of(const Blob& blob, Intake& intake);

/// Undoes one level of gzip, zstd or xz, if `stream` starts like one of them.
Result<Stream> decompress(Stream stream);

/// Takes the SHA-256 of all that is read through it.
class HashedStream {
 public:
  explicit HashedStream(Stream stream);

  Result<std::string_view> next();

  /// Reads the rest, and gives the digest in hexadecimal.
  Result<std::string> finish();

 private:
  Stream stream_;
  SHA2_CTX context_{};
};

/// A reader of libarchive's that takes its input from a stream.
class ArchiveReader {
 public:
  explicit ArchiveReader(Stream stream) : stream_(std::move(stream)) {}
  ArchiveReader(const ArchiveReader&) = delete;
  ArchiveReader& operator=(const ArchiveReader&) = delete;

  [[nodiscard]] struct archive* get() const { return handle_.get(); }

  /// Choose the format first. `complaint` is the error if the input is not in it.
  Result<> open(std::string complaint);

  /// Null at the end.
  Result<archive_entry*> next_entry();

  /// The next piece of the entry, and where in it that belongs. It is empty at the end.
  Result<std::string_view> next_piece(la_int64_t& offset);

 private:
  [[nodiscard]] sys::Failure failure() const;

  Stream stream_;
  std::optional<Error> stream_error_;
  archive::Handle handle_{archive_read_new(), archive_read_free};
};

/// Reads a header, and leaves the names in it as the bytes that they are.
int read_header(struct archive* reader, archive_entry** entry);

}  // namespace hutch::images
