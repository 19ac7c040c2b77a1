#pragma once

#include <memory>
#include <span>

#include "base/tree/builder.hpp"

/// A session's files as a pax tar. Its first member gives the format's version, and its last a
/// SHA-256 of the others, so that an import can refuse an archive that was cut or changed.
namespace hutch::archive {

/// After an error, what has been written has no checksum and cannot be imported.
Result<> pack(const sys::Dir& root, std::span<const char* const> tops, int output,
              const tree::Bounds& bounds = {});

/// The same for layers. `note` says what they are, and is not empty.
Result<> pack_layers(const sys::Dir& root, std::span<const char* const> tops, int output,
                     const std::string& note, const tree::Layering& layering,
                     const tree::Bounds& bounds = {});

/// An archive whose start has been read.
class Incoming {
 public:
  static Result<std::unique_ptr<Incoming>> open(int input);
  virtual ~Incoming() = default;

  /// Empty unless it holds layers. It is known to be right only once `unpack` has succeeded.
  [[nodiscard]] virtual const std::string& note() const = 0;

  /// Unpacks into an empty directory. Only the directories `tops` may be in the archive.
  virtual Result<> unpack(std::span<const char* const> tops, tree::Builder builder) = 0;
};

/// Both steps, for an archive that holds no layers.
Result<> unpack(int input, std::span<const char* const> tops, const sys::Dir& root,
                sys::Owner owner);

}  // namespace hutch::archive
