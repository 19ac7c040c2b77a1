#include <netdb.h>
#include <sys/un.h>

#include "base/sys/listener.hpp"
#include "base/sys/text.hpp"
#include "front/rest/connection.hpp"
#include "session/home.hpp"

namespace hutch::rest {
namespace {

constexpr std::size_t kShortestToken = 16;
constexpr int kListenerType = SOCK_STREAM | SOCK_NONBLOCK;

Result<Door> open_socket(const std::string& path) {
  sockaddr_un address{AF_UNIX};
  if (path.size() >= sizeof address.sun_path)
    return sys::fail_errno("listen on", path, ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  // Only a socket that a crash left is replaced.
  const sys::Fd caller(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  std::error_code ignored;
  if (std::filesystem::is_socket(path, ignored) &&
      connect(caller.get(), generic, sizeof address) < 0 && errno == ECONNREFUSED) {
    unlink(path.c_str());
  }
  return Door{TRY(sys::listen_at(address, kListenerType, path)), path};
}

Result<Door> open_port(const Settings& settings) {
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
  Door door{TRY(sys::listen_at(first->ai_addr, first->ai_addrlen, kListenerType, settings.listen)),
            {},
            settings.hosts};
  place->port = TRY(sys::port_of(door.listener));
  door.address = (settings.certificate_file.empty() ? "http://" : "https://") + place->text();
  door.hosts.insert(door.hosts.end(), {place->host, "localhost"});
  return door;
}

}  // namespace

Result<Door> Door::open(const Settings& settings) {
  const std::string& place = settings.listen;
  const bool is_port = place.find(':') != std::string::npos && place.find('/') == std::string::npos;
  const std::string path =
      place.empty() ? TRY(session::Home::open(settings.host)).path() + "/serve.sock" : place;
  Door door = TRY(is_port ? open_port(settings) : open_socket(path));
  if (settings.certificate_file.empty() && settings.key_file.empty()) return door;
  door.tls.reset(SSL_CTX_new(TLS_server_method()));
  const std::string& key =
      settings.key_file.empty() ? settings.certificate_file : settings.key_file;
  if (!door.tls || SSL_CTX_set_min_proto_version(door.tls.get(), TLS1_2_VERSION) != 1 ||
      SSL_CTX_use_certificate_chain_file(door.tls.get(), settings.certificate_file.c_str()) != 1 ||
      SSL_CTX_use_PrivateKey_file(door.tls.get(), key.c_str(), SSL_FILETYPE_PEM) != 1) {
    return http::tls_failure("use --tls-cert and --tls-key");
  }
  return door;
}

}  // namespace hutch::rest
