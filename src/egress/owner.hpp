#pragma once

#include "base/wire/egress.hpp"
#include "hutch/policy.hpp"

namespace hutch::egress {

/// The proxy's way to ask things of the sandbox's owner. It is thread-safe.
class Owner {
 public:
  explicit Owner(sys::Socket questions) : questions_(std::move(questions)) {}

  Result<> record(const wire::Passed& passed) const {
    TRY(ask<wire::Done>(passed));
    return {};
  }

  [[nodiscard]] Result<std::string> secret(const Credential& credential) const {
    return ask<std::string>(wire::AskSecret{credential.from_env, credential.from_file});
  }

 private:
  template <class Answer>
  [[nodiscard]] Result<Answer> ask(const wire::ProxyQuestion& question) const {
    return TRY(wire::receive_reply<Answer>(TRY(wire::request(questions_, question)), "the owner"))
        .message;
  }

  sys::Socket questions_;
};

}  // namespace hutch::egress
