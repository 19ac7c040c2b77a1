#include "storage/archive/digest.hpp"

#include <array>

#include "storage/archive/format.hpp"

namespace hutch::archive {
namespace {

void hash_bytes(SHA2_CTX& context, std::string_view bytes) {
  SHA256Update(&context, reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
}

/// No field has a null in it, so a null after each keeps them apart.
void hash_fields(SHA2_CTX& context, std::initializer_list<std::string_view> fields) {
  for (const std::string_view field : fields) {
    hash_bytes(context, field);
    hash_bytes(context, {"\0", 1});
  }
}

std::string end_hash(SHA2_CTX& context) {
  std::array<char, SHA256_DIGEST_STRING_LENGTH> digits;
  return SHA256End(&context, digits.data());
}

}  // namespace

Digest::Digest(int format) : format_(format) {
  SHA256Init(&members_);
  SHA256Init(&content_);
  // Format 1 starts with a path, and this is not one that an import takes. So a digest of a later
  // format never matches an archive whose version has been changed to 1.
  if (format_ > 1) hash_fields(members_, {"hutch-export", std::to_string(format_)});
}

void Digest::add(const tree::Item& item) {
  if (format_ == 1) return hash_fields(members_, {item.path, item.link, std::to_string(item.size)});
  end_extent();
  hash_fields(members_,
              {"member", item.path, item.link, std::to_string(item.size), std::to_string(item.mode),
               std::to_string(item.modified.tv_sec), std::to_string(item.modified.tv_nsec)});
  if (format_ < kLayersFormat) return;
  hash_fields(members_, {std::to_string(item.owner.uid), std::to_string(item.owner.gid)});
  for (const auto& [name, value] : item.attributes)
    hash_fields(members_, {"attribute", name, std::to_string(value.size()), value});
}

void Digest::add_note(std::string_view note) {
  hash_fields(members_, {"note", std::to_string(note.size()), note});
}

void Digest::add(off_t offset, std::string_view bytes) {
  if (format_ == 1) return hash_bytes(members_, bytes);
  if (bytes.empty()) return;
  if (offset - extent_.size != extent_.start) {
    end_extent();
    extent_.start = offset;
  }
  extent_.size += static_cast<off_t>(bytes.size());
  hash_bytes(content_, bytes);
}

void Digest::end_extent() {
  if (extent_.size > 0)
    hash_fields(members_, {"extent", std::to_string(extent_.start), std::to_string(extent_.size)});
  extent_ = {};
}

std::string Digest::finish() {
  end_extent();
  if (format_ > 1) hash_fields(members_, {"content", end_hash(content_)});
  return end_hash(members_) + "\n";
}

}  // namespace hutch::archive
