// Linked into the proxy and the server only where they carry their own copy of OpenSSL.

#include <openssl/ssl.h>

namespace {

/// The host's openssl.cnf is written for the host's OpenSSL. It can name settings that this copy
/// does not know, and providers that it must not load.
[[gnu::constructor]] void ignore_host_configuration() {
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
}

}  // namespace
