#include "egress/tls.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <filesystem>
#include <set>

#include "base/sys/child.hpp"
#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "policy/address.hpp"

namespace hutch::egress {
namespace {

using Memory = http::Owned<BIO, BIO_free>;

constexpr long kDay = 24L * 3600;
constexpr std::size_t kMaxIssued = 256;
constexpr std::size_t kMaxBundle = 2 << 20;

Memory memory_of(std::string_view bytes) {
  return Memory(BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size())));
}

/// Only the certificates of a PEM file, which may hold keys too.
std::string certificates_in(std::string_view pem) {
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  std::string kept;
  for (std::size_t start = 0;
       (start = pem.find("-----BEGIN CERTIFICATE-----", start)) != std::string_view::npos;) {
    const std::size_t end = pem.find(kEnd, start);
    if (end == std::string_view::npos) break;
    kept.append(pem.substr(start, end - start)).append(kEnd) += '\n';
    start = end;
  }
  return kept;
}

int note_server_name(SSL* tls, int* /*alert*/, void* /*unused*/) {
  auto& hello = *static_cast<Hello*>(SSL_get_app_data(tls));
  const unsigned char* bytes = nullptr;
  std::size_t size = 0;
  hello.is_whole = true;
  // A list's length, a name's type and its length come first. A second name makes it match nothing.
  constexpr std::size_t kPrefix = 5;
  if (SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_server_name, &bytes, &size) == 1) {
    hello.server_name = size > kPrefix ? std::string(bytes + kPrefix, bytes + size) : "?";
  }
  return SSL_CLIENT_HELLO_RETRY;
}

}  // namespace

Result<> Authority::generate() {
  key_.reset(EVP_EC_gen("P-256"));
  leaf_key_.reset(EVP_EC_gen("P-256"));
  context_.reset(SSL_CTX_new(TLS_server_method()));
  if (!key_ || !leaf_key_ || !context_) return http::tls_failure("make the proxy's keys");
  SSL_CTX_set_num_tickets(context_.get(), 0);
  certificate_ = TRY(issue({}));
  const Memory text(BIO_new(BIO_s_mem()));
  PEM_write_bio_X509(text.get(), certificate_.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(text.get(), &bytes);
  pem_.assign(bytes, size);
  return {};
}

/// With no `host`, the authority's own.
Result<Authority::Certificate> Authority::issue(const std::string& host) const {
  const bool is_root = host.empty();
  Certificate made(X509_new());
  X509* issuer = is_root ? made.get() : certificate_.get();
  const std::string name = is_root ? "hutch sandbox " + TRY(sys::random_name()) : "hutch proxy";
  X509_set_version(made.get(), X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(made.get()), TRY(sys::random_number()) | 1);
  X509_gmtime_adj(X509_getm_notBefore(made.get()), -kDay);
  X509_gmtime_adj(X509_getm_notAfter(made.get()), (is_root ? 3650 : 365) * kDay);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(made.get()), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509_set_issuer_name(made.get(), X509_get_subject_name(issuer));
  X509_set_pubkey(made.get(), (is_root ? key_ : leaf_key_).get());

  std::vector<std::pair<int, std::string>> extensions{
      {NID_basic_constraints, is_root ? "critical,CA:TRUE,pathlen:0" : "critical,CA:FALSE"},
      {NID_key_usage, is_root ? "critical,keyCertSign" : "critical,digitalSignature"},
      {NID_subject_key_identifier, "hash"}};
  if (!is_root) {
    extensions.emplace_back(NID_authority_key_identifier, "keyid");
    extensions.emplace_back(NID_ext_key_usage, "serverAuth");
    extensions.emplace_back(NID_subject_alt_name,
                            (policy::Address::parse(host) ? "IP:" : "DNS:") + host);
  }
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made.get(), nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const http::Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    if (!extension || X509_add_ext(made.get(), extension.get(), -1) != 1)
      return http::tls_failure("make a certificate");
  }
  if (X509_sign(made.get(), key_.get(), EVP_sha256()) == 0)
    return http::tls_failure("sign a certificate");
  return made;
}

Result<http::Tls> Authority::impersonate(const std::string& host) {
  const std::scoped_lock lock(mutex_);
  if (issued_.size() >= kMaxIssued) issued_.clear();
  Certificate& certificate = issued_[host];
  if (!certificate) certificate = TRY(issue(host));
  http::Tls tls(SSL_new(context_.get()));
  if (!tls ||
      SSL_use_cert_and_key(tls.get(), certificate.get(), leaf_key_.get(), nullptr, 1) != 1) {
    return http::tls_failure("set up TLS");
  }
  SSL_set_accept_state(tls.get());
  return tls;
}

Result<> Trust::load() {
  std::set<std::string> files;
  for (const char* variable : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"})
    files.insert(sys::own_variable(variable));
  files.erase("");
  for (const std::string& file : files)
    pem_ += certificates_in(TRY(sys::read_file(file, kMaxBundle)));
  for (const char* usual :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (pem_.empty() || sys::own_variable("SSL_CERT_FILE").empty()) {
      const std::string found = certificates_in(sys::read_file(usual, kMaxBundle).value_or(""));
      pem_ += found;
      if (!found.empty()) break;
    }
  }
  const std::string directories = sys::own_variable("SSL_CERT_DIR");
  for (const std::string_view directory : sys::split(directories, ":")) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
      const std::string found =
          certificates_in(sys::read_file(entry.path(), 16 << 10).value_or(""));
      if (pem_.find(found) == std::string::npos) pem_ += found;
    }
  }
  return {};
}

Result<http::Tls> Trust::expect(const std::string& host) {
  // Parsing them takes many times as long as starting a sandbox, and tunnels never need it.
  std::call_once(parsed_, [&] {
    context_.reset(SSL_CTX_new(TLS_client_method()));
    const Memory text = memory_of(pem_);
    while (const http::Owned<X509, X509_free> next{
        PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr)}) {
      X509_STORE_add_cert(SSL_CTX_get_cert_store(context_.get()), next.get());
    }
    SSL_CTX_set_min_proto_version(context_.get(), TLS1_2_VERSION);
  });
  http::Tls tls(SSL_new(context_.get()));
  if (!tls || SSL_set1_host(tls.get(), host.c_str()) != 1) return http::tls_failure("set up TLS");
  if (!policy::Address::parse(host)) SSL_set_tlsext_host_name(tls.get(), host.c_str());
  SSL_set_verify(tls.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set_connect_state(tls.get());
  return tls;
}

// OpenSSL does the parsing, as a server that stops as soon as it has the message.
Result<Hello> read_hello(std::string_view bytes) {
  static const http::TlsContext context = [] {
    http::TlsContext made(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_client_hello_cb(made.get(), note_server_name, nullptr);
    return made;
  }();
  Hello hello;
  const http::Tls tls(SSL_new(context.get()));
  Memory input = memory_of(bytes);
  BIO_set_mem_eof_return(input.get(), -1);
  SSL_set_bio(tls.get(), input.release(), BIO_new(BIO_s_null()));
  SSL_set_app_data(tls.get(), &hello);
  ERR_clear_error();
  const int reason = SSL_get_error(tls.get(), SSL_accept(tls.get()));
  if (!hello.is_whole && reason != SSL_ERROR_WANT_READ)
    return http::tls_failure("read the start of TLS");
  return hello;
}

bool names_host(const Hello& hello, const std::string& host) {
  if (hello.server_name.empty()) return policy::Address::parse(host).has_value();
  return policy::normalise_host(hello.server_name) == host;
}

}  // namespace hutch::egress
