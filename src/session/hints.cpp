#include "session/hints.hpp"

#include "base/sys/text.hpp"
#include "isolation/findings.hpp"
#include "policy/shell/programs.hpp"

namespace hutch::session {
namespace {

using Phrases = std::initializer_list<std::string_view>;

class Advisor {
 public:
  Advisor(const isolation::Rules& rules, const Evidence& evidence,
          const std::vector<Blocked>& blocked)
      : policy_(rules.policy()),
        on_image_(rules.image.has_value()),
        blocked_(blocked),
        line_(evidence.line.substr(0, kLookedAt)),
        status_(evidence.exit_code) {
    for (const std::string_view stream : {evidence.out, evidence.err})
      (output_ += '\n') += stream.substr(stream.size() - std::min(stream.size(), kLookedAt));
    if (status_ != 0) programs_ = shell::programs_named(line_);
  }

  std::vector<std::string> advise() && {
    if (!on_image_) privilege();
    if (!policy_.filesystem.image.empty() && printed({"Invalid cross-device link", "EXDEV"})) {
      hints_.emplace_back(
          "A file cannot be renamed into or out of /workspace or /tmp, and on some hosts a "
          "directory that came with the image cannot be renamed at all. `mv` copies instead. For "
          "git, use `mv` and then `git add -A`.");
    }
    if (policy_.audit.level != AuditLevel::Full || !has_blocked(Layer::Filesystem)) files();
    if (!has_blocked(Layer::Network) &&
        printed({"Network is unreachable", "Could not resolve host", "Couldn't connect to server",
                 "Temporary failure in name resolution", "ENETUNREACH"}) &&
        status_ != 0 && !mentions("localhost") && !mentions("127.0.0.1")) {
      hints_.push_back(isolation::no_network(policy_));
    }
    return std::move(hints_);
  }

 private:
  static constexpr std::size_t kLookedAt = 4096;

  void privilege() {
    const bool used_sudo = failed_with({"sudo", "su", "doas"}) ||
                           printed({"\nsudo: ", "sudo: command not found", "sudo: not found"});
    if (failed_with({"apt", "apt-get", "dpkg", "dnf", "yum", "apk"}) ||
        (used_sudo && (mentions("apt ") || mentions("apt-get "))) ||
        printed({"\nE: Unable to locate package", "\nE: Could not open lock file",
                 "\nE: List directory /var/lib/apt"})) {
      hints_.push_back(
          "System packages cannot be installed here, because the system is read-only and there is "
          "no root. " +
          std::string(policy_.network.empty()
                          ? "There is no network either. Use what is installed, or ask the user."
                          : "pip, npm, cargo, go and gem can install into the home directory, "
                            "from the hosts that the policy allows."));
    } else if (used_sudo) {
      hints_.emplace_back(
          "There is no root here, so sudo cannot work. Run the command without it. You can write "
          "in the workspace, the home directory and /tmp.");
    }
  }

  void files() {
    const bool denied = printed({"Permission denied", "EACCES"});
    if ((denied || status_ == 126 || printed({"failed to map segment"})) &&
        ((!policy_.filesystem.tmp_exec && mentions_path("/tmp")) || mentions_path("/dev/shm"))) {
      hints_.push_back(isolation::noexec_advice(policy_.filesystem.tmp_exec ? "/dev/shm" : "/tmp"));
    }
    for (const std::string& path : policy_.filesystem.hide) {
      if (denied && mentions(sys::name_of(sys::normalise(path))))
        hints_.push_back("The policy hides " + sys::printable(path) + ". Work without it.");
    }
    const bool read_only = printed({"Read-only file system", "EROFS"});
    if (!read_only && !printed({"Device or resource busy", "EBUSY"})) return;
    if (const std::string path = protected_path_mentioned(); !path.empty()) {
      hints_.push_back("The policy protects " + sys::printable(path) +
                       ", so it cannot be changed, and its directories cannot be renamed. If it "
                       "has to change, ask the user." +
                       (path == ".git/config" ? " `git config --global` works." : ""));
    } else if (read_only) {
      hints_.emplace_back(
          mentions("uploads/") ? isolation::kUploadsAdvice
          : on_image_ ? "/dev, /sys, /proc/sys and the policy's mounts are read-only, even to root."
                      : isolation::kSystemAdvice);
    }
  }

  [[nodiscard]] std::string protected_path_mentioned() const {
    std::set<std::string> paths = policy_.filesystem.protect;
    if (policy_.profile == Profile::Coding) paths.insert({".git/config", ".git/hooks"});
    const auto found = std::ranges::find_if(
        paths, [&](const std::string& path) { return mentions(sys::normalise(path).substr(1)); });
    if (found != paths.end()) return *found;
    // If a protected path's directory is missing, all of that directory is closed.
    for (const std::string& path : policy_.filesystem.protect) {
      const std::string plain = sys::normalise(path).substr(1);
      const std::size_t slash = plain.find('/');
      if (slash != std::string::npos && mentions(plain.substr(0, slash + 1))) return path;
    }
    return "";
  }

  [[nodiscard]] bool has_blocked(Layer layer) const {
    return std::ranges::count(blocked_, layer, &Blocked::layer) > 0;
  }

  [[nodiscard]] bool printed(Phrases phrases) const {
    return std::ranges::any_of(phrases, [&](std::string_view phrase) {
      return output_.find(phrase) != std::string::npos;
    });
  }

  [[nodiscard]] bool mentions(std::string_view text) const {
    return printed({text}) || line_.find(text) != std::string_view::npos;
  }

  [[nodiscard]] bool mentions_path(std::string_view top) const {
    const auto has = [&](std::string_view text) {
      return std::ranges::any_of(sys::split(text, " \t\n'\"`=:;&|()<>"),
                                 [&](std::string_view word) { return sys::is_within(word, top); });
    };
    return has(line_) || has(output_);
  }

  [[nodiscard]] bool failed_with(Phrases names) const {
    return std::ranges::any_of(programs_, [&](const std::string& name) {
      return sys::contains(names, sys::name_of(name));
    });
  }

  const Policy& policy_;
  bool on_image_;
  const std::vector<Blocked>& blocked_;
  std::string_view line_;
  int status_;
  std::string output_;                 ///< The end of each stream.
  std::vector<std::string> programs_;  ///< Those that a failed line names.
  std::vector<std::string> hints_;
};

}  // namespace

std::vector<std::string> hints_for(const isolation::Rules& rules, const Evidence& evidence,
                                   const std::vector<Blocked>& blocked) {
  if (evidence.exit_code == 0 && evidence.out.empty() && evidence.err.empty()) return {};
  return Advisor(rules, evidence, blocked).advise();
}

std::string hint_for_stop(const Policy& policy, bool is_own_workspace) {
  const Filesystem& files = policy.filesystem;
  const bool has_guards =
      policy.profile == Profile::Coding || !files.protect.empty() || !files.hide.empty();
  return std::string("The sandbox stopped while this ran. ") +
         (is_own_workspace && has_guards
              ? "One cause is that the user replaced a protected or hidden file, as git does to "
                ".git/config. "
              : "") +
         "Files are kept, but jobs and Python variables are gone. The next call starts it again.";
}

bool ends_by_changing_its_shell(std::string_view line) {
  line = sys::trim(line);
  const std::string_view last = sys::trim(line.substr(line.find_last_of(";&\n") + 1));
  const std::string_view word = last.substr(0, last.find(' '));
  return sys::contains(std::array<std::string_view, 4>{"cd", "export", "alias", "pushd"}, word) ||
         ((word == "source" || word == ".") && last.ends_with("activate"));
}

}  // namespace hutch::session
