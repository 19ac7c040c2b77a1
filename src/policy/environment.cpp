#include "policy/environment.hpp"

#include <sched.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/sys/error.hpp"
#include "base/sys/text.hpp"

namespace hutch::policy {
namespace {

constexpr std::string_view kLoaderPrefixes =
    "LD_ DYLD_ BASH_FUNC_ LUA_INIT LUA_PATH LUA_CPATH GIT_CONFIG";
constexpr std::string_view kLoaders =
    "GCONV_PATH GLIBC_TUNABLES LOCPATH NLSPATH OPENSSL_CONF OPENSSL_ENGINES OPENSSL_MODULES "
    "BASH_ENV SHELLOPTS BASHOPTS PS4 PROMPT_COMMAND ZDOTDIR "
    "PYTHONPATH PYTHONHOME PYTHONSTARTUP PYTHONUSERBASE PYTHONBREAKPOINT PYTHONPLATLIBDIR "
    "PYTHONINSPECT PYTHONPYCACHEPREFIX NODE_OPTIONS NODE_PATH NODE_REPL_EXTERNAL_MODULE "
    "PERL5LIB PERLLIB PERL5OPT PERL5DB RUBYLIB RUBYOPT PHPRC PHP_INI_SCAN_DIR R_PROFILE "
    "R_PROFILE_USER TCLLIBPATH JAVA_TOOL_OPTIONS _JAVA_OPTIONS JDK_JAVA_OPTIONS CLASSPATH "
    "DOTNET_STARTUP_HOOKS GIT_EXEC_PATH GTK_MODULES GTK_PATH GIO_EXTRA_MODULES QT_PLUGIN_PATH";

/// The kernel's limit on one string given to exec.
constexpr std::size_t kMaxVariable = (128 << 10) - 2;

bool is_in_plain_word(unsigned char letter) {
  return (letter < 0x80 && std::isalnum(letter) != 0) || letter == '_' || letter == '-';
}

const char* temporary_directory(const Policy& policy) {
  return policy.isolation == Isolation::Vm ? kGuestsTemporary : "/var/tmp";
}

/// The system's directories are read-only, so tools install in the home directory.
void add_home_installs(Environment& variables, const Policy& policy) {
  const std::string home = home_of(policy);
  variables["PIP_BREAK_SYSTEM_PACKAGES"] = "1";
  // The prefix is set in that file, so that a user's own settings win over it.
  variables["NPM_CONFIG_GLOBALCONFIG"] = "/etc/npmrc";
  variables["NODE_PATH"] += ":" + home + "/.local/lib/node_modules";
  variables["GEM_HOME"] = home + "/.gem";
  // An allowlist admits a name from anywhere on PATH, so under one PATH gains as little as it can.
  if (!policy.commands || !policy.network.empty()) variables["PATH"] += ":" + home + "/.local/bin";
  if (!policy.commands)
    variables["PATH"] += ":" + home + "/.cargo/bin:" + home + "/go/bin:" + home + "/.gem/bin";
}

void add_proxy(Environment& variables, const std::string& trust_dir) {
  const std::string address = "http://127.0.0.1:" + std::to_string(kProxyPort);
  for (const char* name : {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"}) {
    variables[name] = address;
  }
  // Servers print the address that they listen on, which is often "any". Python's urllib would
  // need the IPv6 addresses in brackets too, but then httpx could not make a client at all.
  variables["no_proxy"] = variables["NO_PROXY"] = "localhost,127.0.0.1,::1,0.0.0.0,::,hutch";
  variables["NODE_USE_ENV_PROXY"] = "1";
  for (const char* name :
       {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO",
        "NODE_EXTRA_CA_CERTS", "npm_config_cafile", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
        "HTTPLIB2_CA_CERTS", "DENO_CERT"}) {
    variables[name] = trust_dir + "/" + sys::name_of(kTrustFile);
  }
}

/// The JVM reads none of the variables above. The last option is for Maven from 3.9 on.
std::string java_proxy_options(const std::string& trust_dir) {
  std::string options;
  for (const std::string scheme : {"http", "https"}) {
    options += "-D" + scheme + ".proxyHost=127.0.0.1 -D" + scheme +
               ".proxyPort=" + std::to_string(kProxyPort) + " ";
  }
  return options + "-Dhttp.nonProxyHosts=localhost|127.0.0.1|[::1]|0.0.0.0|[::]|hutch " +
         "-Djavax.net.ssl.trustStore=" + trust_dir + "/" + sys::name_of(kJavaTrustFile) +
         " -Daether.connector.http.useSystemProperties=true";
}

void add_for_programs(Environment& variables, const Policy& policy) {
  if (policy.profile == Profile::Strict) return;
  variables["LANG"] = "C.UTF-8";
  const std::string threads = std::to_string(usable_cpus(policy));
  for (const char* name :
       {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS",
        "RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "GOMAXPROCS", "PYTHON_CPU_COUNT"}) {
    variables[name] = threads;
  }
  // The leak check that ends a program built with a sanitizer needs ptrace.
  if (!policy.debugging) variables["LSAN_OPTIONS"] = "detect_leaks=0";
}

void add_from_policy(Environment& variables, const Policy& policy, const std::string& trust_dir) {
  if (!policy.network.empty()) add_proxy(variables, trust_dir);
  for (const auto& [name, value] : policy.environment) variables[name] = value;
  if (policy.network.empty()) return;
  // The policy's own options come last, so that they win.
  std::string& options = variables["JAVA_TOOL_OPTIONS"];
  options = java_proxy_options(trust_dir) + (options.empty() ? "" : " ") + options;
}

}  // namespace

std::string home_of(const Policy& policy) {
  const std::string& account = policy.filesystem.account;
  return "/home/" + (account.empty() ? kDefaultAccount : account);
}

bool loads_code(std::string_view name, std::string_view value) {
  // An interactive sh expands ENV and runs that file, but most programs mean ENV=production.
  if (name == "ENV") return !std::ranges::all_of(value, is_in_plain_word);
  return sys::contains(sys::split(kLoaders, " "), name) ||
         std::ranges::any_of(sys::split(kLoaderPrefixes, " "),
                             [&](std::string_view prefix) { return name.starts_with(prefix); });
}

Result<> check_variable(std::string_view name, std::string_view value) {
  if (name.empty() || name.find_first_of({"=\0", 2}) != std::string_view::npos) {
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(name) + " is not a variable's name");
  }
  if (value.find('\0') != std::string_view::npos) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "the value of " + sys::quoted(name) + " has a NUL in it");
  }
  if (name.size() + value.size() > kMaxVariable) {
    return sys::fail(ErrorCode::TooLarge,
                     "the variable " + sys::quoted(name) + " is larger than 128KiB",
                     "Pass it in a file or on standard input.");
  }
  return {};
}

bool is_plain_text(std::string_view text) {
  while (!text.empty() && text[0] != '\0' && sys::character_size(text) > 0) {
    text.remove_prefix(sys::character_size(text));
  }
  return text.empty();
}

std::uint64_t memory_on_host(const Policy& policy) {
  const std::uint64_t limit = policy.limits.memory;
  return policy.isolation == Isolation::Vm ? memory_of_guest(limit) + kMemoryOfMonitor : limit;
}

void fit_memory(Policy& policy, std::uint64_t total) {
  constexpr std::uint64_t kMiB = 1 << 20;
  constexpr std::uint64_t kFixed = memory_of_guest(0) + kMemoryOfMonitor;
  if (policy.isolation == Isolation::Vm && total >= kFixed + 33 * kMiB)
    total = (total - kFixed) / (33 * kMiB) * (32 * kMiB);
  policy.limits.memory = std::min(policy.limits.memory, total);
}

int usable_cpus(const Policy& policy) {
  const int wanted = static_cast<int>(std::ceil(policy.limits.cpus));
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) < 0 ? wanted
                                                        : std::min(wanted, CPU_COUNT(&cores));
}

Environment base_environment(const Policy& policy) {
  const bool strict = policy.profile == Profile::Strict;
  Environment variables{
      {"PATH", "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"},
      {"HOME", home_of(policy)},
      {"TMPDIR", strict ? "/tmp" : temporary_directory(policy)},
      {"NODE_PATH", "/usr/local/lib/node_modules:/usr/lib/node_modules:/usr/share/nodejs"},
  };
  if (const std::string& account = policy.filesystem.account; !account.empty()) {
    variables["USER"] = variables["LOGNAME"] = account;
    variables["PATH"].insert(0, std::string(kStandInsDir) + ":");
  }
  add_for_programs(variables, policy);
  if (!strict || !policy.network.empty()) add_home_installs(variables, policy);
  add_from_policy(variables, policy, kTrustDir);
  return variables;
}

Environment image_environment(const Policy& policy, const Environment& image,
                              const std::string& trust_dir) {
  Environment variables{{"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
                        {"TMPDIR", temporary_directory(policy)},
                        {"DEBIAN_FRONTEND", "noninteractive"},
                        {"PIP_BREAK_SYSTEM_PACKAGES", "1"}};
  add_for_programs(variables, policy);
  for (const auto& [name, value] : image) variables[name] = value;
  add_from_policy(variables, policy, trust_dir);
  return variables;
}

}  // namespace hutch::policy
