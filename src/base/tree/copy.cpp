#include "base/tree/copy.hpp"

#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include "base/tree/builder.hpp"

namespace hutch::tree {
namespace {

off_t bytes_in(const std::vector<Extent>& extents) {
  off_t bytes = 0;
  for (const Extent& extent : extents) bytes += extent.size;
  return bytes;
}

/// Says whether `to` now shares the blocks of `from`.
Result<bool> reflink(const Item& item, const sys::Fd& from, const sys::Fd& to) {
  constexpr unsigned long kReflink = 0x40049409;  // FICLONE
  if (ioctl(to.get(), kReflink, from.get()) < 0) return false;
  // A clone takes the file as it is now, which may be more than was counted.
  const off_t size = TRY(to.status()).st_size;
  if (size == item.size && bytes_in(extents_of(to, size)) <= bytes_in(item.extents)) return true;
  TRY(sys::check(ftruncate(to.get(), 0), "copy a file"));
  return false;
}

Result<> copy_content(const Item& item, const sys::Fd& from, const sys::Fd& to,
                      const Bounds& bounds) {
  constexpr off_t kBetweenChecks = 16 << 20;
  if (item.size == 0 || TRY(reflink(item, from, to))) return {};
  off_t at = 0;
  for (const Extent& extent : item.extents) {
    if (at != extent.start) TRY(sys::check(lseek(to.get(), extent.start, SEEK_SET), "copy a file"));
    const off_t end = extent.start + extent.size;
    for (at = extent.start; at < end;) {
      TRY(bounds.check());
      const ssize_t sent = sys::retry(
          [&] { return sendfile(to.get(), from.get(), &at, std::min(end - at, kBetweenChecks)); });
      TRY(sys::check(sent, "copy a file"));
      if (sent == 0) return {};  // The file has shrunk meanwhile.
    }
  }
  return at == item.size ? Result<>() : sys::check(ftruncate(to.get(), item.size), "copy a file");
}

Result<Space> copy_with(const sys::Dir& from, std::span<const char* const> tops, Builder builder,
                        const Bounds& bounds, const Layering* layering) {
  const auto take = [&](const Item& item, const sys::Fd& file) {
    return builder.add(item,
                       [&](const sys::Fd& made) { return copy_content(item, file, made, bounds); });
  };
  const auto link_to = [&](const Item& item) { return builder.shortcut_to(item); };
  const Space space = TRY(for_each_item(from, tops, {take, link_to}, bounds, layering));
  TRY(builder.finish());
  return space;
}

}  // namespace

Result<Space> copy(const sys::Dir& from, std::span<const char* const> tops, const sys::Dir& to,
                   sys::Owner owner, const Bounds& bounds) {
  return copy_with(from, tops, Builder(to, owner), bounds, nullptr);
}

Result<Space> copy_layers(const sys::Dir& from, std::span<const char* const> tops,
                          const sys::Dir& to, const Layering& layering, const Bounds& bounds) {
  return copy_with(from, tops, Builder(to, layering), bounds, &layering);
}

}  // namespace hutch::tree
