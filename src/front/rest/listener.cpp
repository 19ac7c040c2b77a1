#include "base/sys/listener.hpp"

#include <netdb.h>
#include <sys/un.h>

#include "base/http/message.hpp"
#include "base/sys/text.hpp"
#include "front/rest/listener.hpp"
#include "session/home.hpp"

namespace hutch::rest {
namespace {

constexpr std::size_t kShortestToken = 16;
constexpr int kListenerType = SOCK_STREAM | SOCK_NONBLOCK;

Result<Listener> open_socket(const std::string& path) {
  sockaddr_un address{AF_UNIX};
  if (path.size() >= sizeof address.sun_path)
    return sys::fail_errno("listen on", path, ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  // A socket that is already there is replaced only if nothing is listening on it.
  const sys::Fd caller(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  std::error_code ignored;
  if (std::filesystem::is_socket(path, ignored) &&
      connect(caller.get(), generic, sizeof address) < 0 && errno == ECONNREFUSED) {
    unlink(path.c_str());
  }
  return Listener{TRY(sys::listen_at(address, kListenerType, path)), path};
}

Result<Listener> open_port(Settings& settings) {
  std::optional<http::Authority> place = http::Authority::parse(settings.listen, 0);
  if (settings.token.size() < kShortestToken) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "TCP needs a bearer token of 16 or more characters",
                     "Set HUTCH_TOKEN, for example to the output of `openssl rand -hex 32`.");
  }
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (!place ||
      getaddrinfo(place->host.c_str(), std::to_string(place->port).c_str(), &wanted, &first) != 0) {
    return sys::fail(ErrorCode::InvalidArgument,
                     sys::quoted(settings.listen) + " is not HOST:PORT");
  }
  const http::Owned<addrinfo, freeaddrinfo> found(first);
  Listener listener{
      TRY(sys::listen_at(first->ai_addr, first->ai_addrlen, kListenerType, settings.listen)),
      {},
      settings.hosts};
  place->port = TRY(sys::port_of(listener.socket));
  settings.listen = place->text();
  listener.address = (settings.certificate_file.empty() ? "http://" : "https://") + place->text();
  listener.hosts.insert(listener.hosts.end(), {place->host, "localhost"});
  return listener;
}

}  // namespace

Result<Listener> Listener::open(Settings& settings) {
  const std::string place = settings.listen;
  const bool is_port = place.find(':') != std::string::npos && place.find('/') == std::string::npos;
  const std::string path =
      place.empty() ? TRY(session::Home::open(settings.host)).path() + "/serve.sock" : place;
  Listener listener = TRY(is_port ? open_port(settings) : open_socket(path));
  if (settings.certificate_file.empty() && settings.key_file.empty()) return listener;
  listener.tls.reset(SSL_CTX_new(TLS_server_method()));
  const std::string& key =
      settings.key_file.empty() ? settings.certificate_file : settings.key_file;
  if (!listener.tls || SSL_CTX_set_min_proto_version(listener.tls.get(), TLS1_2_VERSION) != 1 ||
      SSL_CTX_use_certificate_chain_file(listener.tls.get(), settings.certificate_file.c_str()) !=
          1 ||
      SSL_CTX_use_PrivateKey_file(listener.tls.get(), key.c_str(), SSL_FILETYPE_PEM) != 1) {
    return http::tls_failure("use --tls-cert and --tls-key");
  }
  return listener;
}

}  // namespace hutch::rest
