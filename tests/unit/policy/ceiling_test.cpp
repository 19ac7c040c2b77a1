#include "policy/ceiling.hpp"

#include <gmock/gmock.h>

#include <random>

#include "policy/keys.hpp"
#include "support/results.hpp"

namespace hutch::policy {
namespace {

using test::must;

Policy random_policy(std::mt19937& random) {
  const std::vector<std::vector<std::string>> choices{
      {"profile = 'strict'", "profile = 'coding'"},
      {"leftovers = 'keep'"},
      {"isolation = 'vm'", "isolation = 'vm'\nvm.accelerator = 'emulate'"},
      {"tools = ['git']", "tools = ['git', 'python']"},
      {"limits.timeout = '1s'", "limits.timeout = '1h'"},
      {"limits.memory = '64M'", "limits.memory = '8G'"},
      {"limits.pids = 9"},
      {"limits.cpus = 1"},
      {"limits.file_size = '1M'"},
      {"limits.tmp = '1M'"},
      {"limits.output = '64K'"},
      {"limits.disk = '64M'", "limits.disk = '1G'"},
      {"limits.disk_enforcement = 'watchdog'"},
      {"limits.snapshots = '64M'", "limits.snapshots = '1G'"},
      {"limits.audit = '16M'"},
      {"filesystem.root = '/opt/root'"},
      {"filesystem.tmp_exec = true"},
      {"filesystem.mounts = [{ source = '/opt/a' }]",
       "filesystem.mounts = [{ source = '/opt/a', writable = true }, { source = '/opt/b' }]"},
      {"filesystem.protect = ['a']", "filesystem.protect = ['b']"},
      {"filesystem.hide = ['c']", "filesystem.hide = ['d']"},
      {"environment.A = '1'", "environment.B = '2'"},
      {"commands.allow = ['ls']", "commands.allow = ['ls', 'cat']"},
      {"syscalls.debugging = true"},
      {"audit.level = 'minimal'", "audit.level = 'full'"},
      {"audit.sensitive = ['/a']", "audit.sensitive = ['/b']"},
      {"network.allow = [{ host = '*.a.test' }]",
       "network.allow = [{ host = 'x.a.test', methods = ['GET'] }, { host = 'b.test' }]"},
  };
  while (true) {
    std::string toml;
    for (const std::vector<std::string>& lines : choices) {
      if (random() % 2 == 0) toml += lines[random() % lines.size()] + "\n";
    }
    // A policy cannot have both of these.
    if (toml.find("limits.disk =") == std::string::npos ||
        toml.find("writable") == std::string::npos)
      return must(Policy::parse(toml));
  }
}

TEST(Ceiling, AHeldPolicyAllowsNoMoreThanEitherAndHoldingAgainChangesNothing) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat
  for (int round = 0; round < 200; ++round) {
    const Policy ceiling = random_policy(random);
    const Policy old = random_policy(random);
    const Policy held = must(held_to(ceiling, old));
    SCOPED_TRACE(ceiling.to_toml() + "\n----\n" + old.to_toml());
    EXPECT_EQ(must(held_to(ceiling, held)), held);
    EXPECT_EQ(must(held_to(old, old)), old);
    EXPECT_EQ(must(Policy::parse(held.to_toml())), held);
    for (Policy bound : {ceiling, old}) {
      bound.profile = held.profile;
      bound.environment = ceiling.environment;
      bound.filesystem.root = ceiling.filesystem.root;
      if (bound.isolation != Isolation::Vm) bound.vm = held.vm;
      // With no limit on the disk, how it would be enforced allows nothing.
      if (!bound.limits.disk) bound.limits.disk_enforcement = DiskEnforcement::Watchdog;
      EXPECT_TRUE(check_narrower(bound, held));
    }
  }
}

TEST(Ceiling, OneThatOnlyWidensLeavesASessionAsItIs) {
  const Policy old =
      must(Policy::parse("filesystem.mounts = [{ source = '/opt/a' }]\n"
                         "limits = { disk = '64M', disk_enforcement = 'watchdog' }"));
  const Policy wider =
      must(Policy::parse("filesystem.mounts = [{ source = '/opt/a', writable = true }]"));
  EXPECT_EQ(must(held_to(wider, old)), old);
  EXPECT_FALSE(must(held_to(old, wider)).filesystem.mounts.at(0).writable);
}

TEST(Ceiling, ARuleFollowsItsCredentialAndANarrowerHost) {
  const auto with = [](const std::string& host, const std::string& variable) {
    return must(Policy::parse("network.allow = [{ host = '" + host +
                              "', credential = { header = 'X', from_env = '" + variable +
                              "' } }]"));
  };
  const Policy ceiling = with("x.a.test", "NEW");
  EXPECT_EQ(must(held_to(ceiling, with("*.a.test", "OLD"))), ceiling);
  EXPECT_TRUE(must(held_to(ceiling, with("b.test", "NEW"))).network.empty());
  EXPECT_TRUE(must(held_to(ceiling, Policy())).network.empty());
}

TEST(Ceiling, ASessionKeepsItsAccountUnlessTheCeilingFixesOneForAnImage) {
  const auto account_under = [](const char* ceiling, const char* old) {
    return must(held_to(must(Policy::parse(ceiling)), must(Policy::parse(old)))).filesystem.account;
  };
  EXPECT_EQ(account_under("", "filesystem.account = 'user'"), "user");
  EXPECT_EQ(
      account_under("filesystem = { image = 'i', account = 'app' }", "filesystem.image = 'i'"),
      "app");
}

}  // namespace
}  // namespace hutch::policy
