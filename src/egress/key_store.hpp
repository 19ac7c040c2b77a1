#pragma once

#include <string>
#include <string_view>

namespace hutch::egress {

/// The certificates of a PEM bundle as a Java key store (JKS), which is what every JVM can read.
std::string java_key_store(std::string_view pem);

}  // namespace hutch::egress
