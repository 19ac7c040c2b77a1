#include "host/apparmor.hpp"

#include <unistd.h>

#include "base/sys/child.hpp"
#include "base/sys/dir.hpp"
#include "base/sys/text.hpp"

namespace hutch::host {
namespace {

constexpr const char* kProfileDir = "/etc/apparmor.d/";

/// How the name of every profile that setup writes begins. packaging/postinst relies on it.
constexpr const char* kSetupPrefix = "hutch.";
constexpr const char* kPackagedProfile = "hutch-init";

bool is_letter_or_digit(unsigned char byte) { return byte < 0x80 && std::isalnum(byte) != 0; }

/// AppArmor reads a path as a pattern, even in quotes. A byte that is written as \xHH is only text.
std::string as_literal_pattern(const std::string& path) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string pattern;
  for (const unsigned char byte : path) {
    if (is_letter_or_digit(byte) || sys::contains(std::string_view("/._- "), byte)) {
      pattern += static_cast<char>(byte);
    } else {
      pattern += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return pattern;
}

/// It names the file too. The number keeps apart paths that differ only in their punctuation.
std::string profile_name_for(const std::string& init) {
  std::string readable = init.substr(1, 100);
  std::ranges::replace_if(readable, std::not_fn(is_letter_or_digit), '.');
  return kSetupPrefix + readable + "." + std::to_string(std::hash<std::string>()(init));
}

bool attaches(const std::string& profile, const std::string& pattern) {
  return profile.find('"' + pattern + "\" flags=") != std::string::npos ||
         profile.find(' ' + pattern + " flags=") != std::string::npos;
}

/// Only root can read the kernel's list. For anyone else, a profile is taken to be loaded.
bool is_loaded(const std::string& name) {
  const Result<std::string> loaded = sys::read_file("/sys/kernel/security/apparmor/profiles");
  return !loaded || ("\n" + *loaded).find("\n" + name + " (") != std::string::npos;
}

/// The file or directory on `path` that a user other than root can change, if there is one. A
/// sticky directory counts, because anyone can make the path again once it has been deleted.
Result<std::optional<std::string>> part_open_to_users(std::string path) {
  for (;; path = sys::parent_of(path)) {
    struct stat status {};
    TRY(sys::check(stat(path.c_str(), &status), "examine", path));
    // The group's bits also show what an access control list allows.
    if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return path;
    if (path == "/") return std::nullopt;
  }
}

Result<Step> add_profile(const std::string& init) {
  std::string why = "Let hutch-init, and nothing else, make user namespaces.";
  if (const std::optional<std::string> open = TRY(part_open_to_users(init))) {
    why = "Let the program at " + sys::printable(init) +
          " make user namespaces.\nWarning: a user other than root can write to " +
          sys::printable(*open) +
          ".\nThat user can put any program at this path, so this lifts AppArmor's restriction on "
          "user\nnamespaces for them and for all that they run. To avoid that, install hutch where "
          "only root\ncan write, as the .deb does.";
  }
  const std::string name = profile_name_for(init);
  const std::string file = kProfileDir + name;
  return write_and_run(why, file,
                       "abi <abi/4.0>,\nprofile " + name + " \"" + as_literal_pattern(init) +
                           "\" flags=(unconfined) {\n  userns,\n}\n",
                       {"apparmor_parser", "--replace", file});
}

Step load_profile(const std::string& name) {
  const std::vector<std::string> tool{"apparmor_parser", "--replace", kProfileDir + name};
  return {"Load hutch-init's AppArmor profile.\nRun: " + sys::join(tool, " "), [=]() -> Result<> {
            TRY(sys::run_tool(tool));
            return {};
          }};
}

Step remove_profile(const std::string& name) {
  const std::string file = kProfileDir + name;
  return {"Unload and delete " + file + ", so that hutch-init has only one AppArmor profile.",
          [=]() -> Result<> {
            if (is_loaded(name)) TRY(sys::run_tool({"apparmor_parser", "--remove", file}));
            return sys::check(unlink(file.c_str()), "delete", file);
          }};
}

}  // namespace

Result<std::vector<Step>> plan_apparmor(const std::string& init) {
  std::optional<std::string> kept;
  std::vector<std::pair<std::string, bool>> from_setup;
  if (const Result<sys::Dir> dir = sys::Dir::open(kProfileDir)) {
    for (const sys::Dir::Entry& entry : TRY(dir->entries())) {
      const std::string profile = sys::read_file(kProfileDir + entry.name).value_or("");
      const bool exact = attaches(profile, as_literal_pattern(init));
      // A profile that has the path with no escapes may match other programs, and is replaced.
      if (entry.name.starts_with(kSetupPrefix) && (exact || attaches(profile, init))) {
        from_setup.emplace_back(entry.name, exact);
      } else if (entry.name == kPackagedProfile && exact) {
        kept = entry.name;
      }
    }
  }
  std::vector<Step> steps;
  for (const auto& [name, exact] : from_setup) {
    if (exact && !kept) {
      kept = name;
    } else {
      steps.push_back(remove_profile(name));
    }
  }
  if (!kept) steps.push_back(TRY(add_profile(init)));
  if (kept && !is_loaded(*kept)) steps.push_back(load_profile(*kept));
  return steps;
}

}  // namespace hutch::host
