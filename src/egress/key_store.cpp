#include "egress/key_store.hpp"

#include <openssl/pem.h>
#include <openssl/sha.h>

#include <array>

#include "base/http/stream.hpp"

namespace hutch::egress {
namespace {

/// Java writes numbers with the most significant byte first.
std::string big_endian(std::uint64_t number, int size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
  return bytes;
}

std::string with_length(std::string_view bytes, int size) {
  return big_endian(bytes.size(), size).append(bytes);
}

}  // namespace

// OpenSSL can mark a PKCS #12 certificate as trusted for Java only from version 3.2 on.
std::string java_key_store(std::string_view pem) {
  constexpr int kTrustedCertificate = 2;
  const http::Owned<BIO, BIO_free> text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  std::string entries;
  std::uint32_t count = 0;
  unsigned char* der = nullptr;
  long size = 0;
  while (PEM_bytes_read_bio(&der, &size, nullptr, PEM_STRING_X509, text.get(), nullptr, nullptr) ==
         1) {
    entries += big_endian(kTrustedCertificate, 4) + with_length(std::to_string(++count), 2) +
               big_endian(/* when it was added */ 0, 8) + with_length("X.509", 2) +
               with_length({reinterpret_cast<char*>(der), static_cast<std::size_t>(size)}, 4);
    OPENSSL_free(der);
  }
  const std::string store =
      big_endian(0xfeedfeed, 4) + big_endian(/* version */ 2, 4) + big_endian(count, 4) + entries;

  // The checksum covers the customary password in UTF-16, a phrase of the format's, and the rest.
  std::string summed;
  for (const char letter : std::string_view("changeit")) summed += big_endian(letter, 2);
  summed += "Mighty Aphrodite" + store;
  std::array<unsigned char, SHA_DIGEST_LENGTH> sum{};
  SHA1(reinterpret_cast<const unsigned char*>(summed.data()), summed.size(), sum.data());
  return store + std::string(sum.begin(), sum.end());
}

}  // namespace hutch::egress
