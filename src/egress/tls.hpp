#pragma once

#include <map>
#include <mutex>

#include "base/http/stream.hpp"

namespace hutch::egress {

/// A certificate authority for one running sandbox. Its key exists only in this process's memory.
class Authority {
 public:
  Result<> generate();
  [[nodiscard]] const std::string& pem() const { return pem_; }

  /// The server's side of TLS as `host`, for a client that names no other.
  Result<http::Tls> impersonate(const std::string& host);

 private:
  using Certificate = http::Owned<X509, X509_free>;
  Result<Certificate> issue(const std::string& host) const;

  http::Owned<EVP_PKEY, EVP_PKEY_free> key_, leaf_key_;
  Certificate certificate_;
  http::TlsContext context_;
  std::string pem_;
  std::mutex mutex_;
  std::map<std::string, Certificate> issued_;
};

/// The authorities that the host trusts, by its own settings.
class Trust {
 public:
  /// Reads the files, while the process still can.
  Result<> load();
  [[nodiscard]] const std::string& pem() const { return pem_; }

  /// The client's side of TLS, which will accept only a certificate for `host`.
  Result<http::Tls> expect(const std::string& host);

 private:
  std::string pem_;
  std::once_flag parsed_;
  http::TlsContext context_;
};

struct Hello {
  bool is_whole = false;
  std::string server_name;
};

/// What the start of a TLS connection asks for; an error if it is no ClientHello.
Result<Hello> read_hello(std::string_view bytes);

/// A client may leave out the name only of an address.
bool names_host(const Hello& hello, const std::string& host);

}  // namespace hutch::egress
