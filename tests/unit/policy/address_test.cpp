#include "policy/address.hpp"

#include <gtest/gtest.h>

#include "policy/network.hpp"

namespace hutch::policy {
namespace {

TEST(Address, TellsPublicFromPrivateInEverySpelling) {
  for (const char* text : {"127.0.0.1",
                           "127.1",
                           "0x7f000001",
                           "017700000001",
                           "0",
                           "10.1.2.3",
                           "172.31.255.255",
                           "192.168.0.1",
                           "169.254.169.254",
                           "100.100.100.200",
                           "224.0.0.1",
                           "255.255.255.255",
                           "::",
                           "[::1]",
                           "::ffff:10.0.0.1",
                           "::10.0.0.1",
                           "fe80::1",
                           "fd00:ec2::254",
                           "64:ff9b::a00:1",
                           "2002:a00:1::",
                           "ff02::1"}) {
    EXPECT_FALSE(Address::parse(text).value().is_public()) << text;
  }
  for (const char* text : {"1.1.1.1", "172.32.0.1", "100.128.0.1", "::ffff:8.8.8.8", "2606:4700::1",
                           "64:ff9b::808:808"}) {
    EXPECT_TRUE(Address::parse(text).value().is_public()) << text;
  }
}

TEST(Address, AHostHasOneSpelling) {
  EXPECT_EQ(normalise_host("API.Example.COM."), "api.example.com");
  EXPECT_EQ(normalise_host("0x7f.1"), "127.0.0.1");
  EXPECT_EQ(normalise_host("[0:0::1]"), "::1");
  for (const char* text :
       {"", ".", "a..b", "a b", "a/b", "a@b", "%61.example", "1.2.3.4 x", "é.example"}) {
    EXPECT_FALSE(normalise_host(text)) << text;
  }
}

TEST(Address, APathIsNormalisedOrCalledAmbiguous) {
  EXPECT_EQ(normalise_path("/%76%31/./a/../b/?c=/../"), "/v1/b/");
  EXPECT_EQ(normalise_path("/@scope%2fname"), "/@scope/name");
  for (const char* text : {"v1", "/a%", "/a%0", "/a%00", "/a\\b", "/a/..%2fb", "/a//../b", "/%252e",
                           "/a/..;/b", "/a#b"}) {
    EXPECT_FALSE(normalise_path(text)) << text;
  }
}

TEST(Rule, AWildcardCoversSubdomainsOnly) {
  const NetworkRule rule{"*.Example.com", {443}};
  EXPECT_TRUE(matches_destination(rule, "a.b.example.com", 443));
  EXPECT_FALSE(matches_destination(rule, "a.example.com", 80));
  for (const char* host : {"example.com", "badexample.com", "a.example.com.other"}) {
    EXPECT_FALSE(matches_destination(rule, host, 443)) << host;
  }
}

}  // namespace
}  // namespace hutch::policy
