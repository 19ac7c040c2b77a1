#include "policy/shell/programs.hpp"

#include <algorithm>
#include <set>

#include "base/sys/text.hpp"

// NOLINTBEGIN(misc-no-recursion): the grammar nests, to at most kMaxDepth
namespace hutch::shell {
namespace {

constexpr int kMaxDepth = 64;

constexpr std::string_view kBuiltIns =
    ". : [ alias bg bind break caller cd compgen complete continue declare dirs disown echo enable "
    "eval exit export false fc fg getopts hash help history jobs kill let local logout mapfile "
    "popd printf pushd pwd read readarray readonly return set shift shopt source suspend test "
    "times trap true type typeset ulimit umask unalias unset wait for select done fi }";
/// The word after one of these is a command again.
constexpr std::string_view kPrefixes =
    "! { if then elif else while until do time exec command builtin coproc";

bool is_in(std::string_view words, std::string_view word) {
  return sys::contains(sys::split(words, " "), word);
}

struct Findings {
  std::vector<std::string> programs;
  std::set<std::string> seen;
  std::set<std::string> functions;
};

class Scanner {
 public:
  Scanner(std::string_view text, Findings& found, int depth)
      : rest_(text), found_(found), depth_(depth) {}

  /// Reads commands up to the end, or to a ")" that it did not open.
  void commands() {
    if (++depth_ > kMaxDepth) rest_ = {};
    Expect expecting = Expect::Command;
    while (skip_blanks(), !rest_.empty()) {
      if (expecting != Expect::Pattern && eat(")")) break;
      if (!punctuation(expecting)) take_word(expecting, word());
    }
    --depth_;
  }

 private:
  enum class Expect { Command, Argument, CaseWord, Pattern, FunctionName, TestEnd };

  struct Word {
    std::string text;
    bool literal = true;
    bool quoted = false;
  };

  struct Heredoc {
    Word end;
    bool strips_tabs;
  };

  bool punctuation(Expect& expecting) {
    const bool plain = expecting == Expect::Command || expecting == Expect::Argument;
    if (rest_[0] == '#') {
      skip_to('\n');
    } else if (eat("\n")) {
      heredoc_bodies();
      if (plain) expecting = Expect::Command;
    } else if (!plain) {
      if (std::string_view("()|&;<>").find(rest_[0]) == std::string_view::npos) return false;
      if (rest_[0] == ')' && expecting == Expect::Pattern) expecting = Expect::Command;
      rest_.remove_prefix(1);
    } else if (eat(";;&") || eat(";;") || eat(";&")) {
      expecting = Expect::Pattern;
    } else if (eat("<(") || eat(">(")) {
      commands();
    } else if (redirection()) {
      return true;
    } else if (eat(";") || eat("&") || eat("|")) {
      expecting = Expect::Command;
    } else if (eat("((")) {
      expansions_until('(', ')', 2);
    } else if (eat("(")) {
      commands();
    } else {
      return false;
    }
    return true;
  }

  bool redirection() {
    const std::string_view before = rest_;
    rest_.remove_prefix(std::min(rest_.find_first_not_of("0123456789"), rest_.size()));
    for (const std::string_view sign :
         {"<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", "<&", "<>", ">|", "<", ">"}) {
      if (!eat(sign)) continue;
      skip_blanks();
      const Word target = word();
      if (sign == "<<" || sign == "<<-") heredocs_.push_back({target, sign == "<<-"});
      return true;
    }
    rest_ = before;
    return false;
  }

  void take_word(Expect& expecting, const Word& word) {
    const std::string_view keyword = word.quoted ? std::string_view() : word.text;
    if (expecting == Expect::Command) {
      expecting = command_word(word, keyword);
    } else if (expecting == Expect::CaseWord && keyword == "in") {
      expecting = Expect::Pattern;
    } else if ((expecting == Expect::Pattern && keyword == "esac") ||
               (expecting == Expect::TestEnd && keyword == "]]")) {
      expecting = Expect::Argument;
    } else if (expecting == Expect::FunctionName) {
      found_.functions.insert(word.text);
      expecting = Expect::Command;
    }
  }

  Expect command_word(const Word& word, std::string_view keyword) {
    const std::size_t equals = word.text.find('=');
    if (equals != std::string::npos && word.text.find('/') > equals) return Expect::Command;
    if (keyword == "case") return Expect::CaseWord;
    if (keyword == "function") return Expect::FunctionName;
    if (keyword == "[[") return Expect::TestEnd;
    if (is_in(kPrefixes, keyword)) return Expect::Command;
    // An option of a prefix, as in `command -v name`, which runs nothing.
    if (word.text.starts_with('-') || keyword == "esac") return Expect::Argument;
    skip_blanks();
    if (rest_.starts_with('(')) {
      found_.functions.insert(word.text);
      return Expect::Command;
    }
    if (word.literal && !word.text.empty() && found_.seen.insert(word.text).second &&
        !is_in(kBuiltIns, word.text)) {
      found_.programs.push_back(word.text);
    }
    return Expect::Argument;
  }

  Word word() {
    Word word;
    while (!rest_.empty()) {
      if (word.text.ends_with('=') && eat("(")) {
        expansions_until('(', ')', 1);  // An array.
      } else if (std::string_view(" \t\n;&|()<>").find(rest_[0]) != std::string_view::npos) {
        break;
      } else if (!quotation(word) && !expansion(word)) {
        word.literal &= std::string_view("*?~").find(rest_[0]) == std::string_view::npos;
        word.text += next();
      }
    }
    return word;
  }

  bool quotation(Word& word) {
    if (eat("\\\n")) return true;
    if (eat("\\")) {
      word.text += next();
    } else if (eat("$'")) {
      while (!rest_.empty() && !eat("'")) {
        word.literal &= !eat("\\");
        word.text += next();
      }
    } else if (eat("'")) {
      word.text += skip_to('\'');
      eat("'");
    } else if (eat("\"")) {
      while (!rest_.empty() && !eat("\"")) {
        if (eat("\\") || !expansion(word)) word.text += next();
      }
    } else {
      return false;
    }
    word.quoted = true;
    return true;
  }

  bool expansion(Word& word) {
    if (eat("$((")) {
      expansions_until('(', ')', 2);
    } else if (eat("$(")) {
      commands();
    } else if (eat("${")) {
      expansions_until('{', '}', 1);
    } else if (eat("`")) {
      std::string inner;
      while (!rest_.empty() && !eat("`")) inner += eat("\\`") ? "`" : next();
      Scanner(inner, found_, depth_).commands();
    } else if (!eat("$#") && !eat("$")) {
      return false;
    }
    word.literal = false;
    return true;
  }

  void expansions_until(char opening, char closing, int open) {
    if (++depth_ > kMaxDepth) rest_ = {};
    Word ignored;
    while (open > 0 && !rest_.empty()) {
      if (quotation(ignored) || expansion(ignored)) continue;
      const char letter = next()[0];
      open += static_cast<int>(letter == opening) - static_cast<int>(letter == closing);
    }
    --depth_;
  }

  void heredoc_bodies() {
    for (const Heredoc& heredoc : std::exchange(heredocs_, {})) {
      const std::string_view start = rest_;
      std::size_t size = 0;
      while (!rest_.empty()) {
        std::string_view line = skip_to('\n');
        eat("\n");
        while (heredoc.strips_tabs && line.starts_with('\t')) line.remove_prefix(1);
        if (line == heredoc.end.text) break;
        size = start.size() - rest_.size();
      }
      if (heredoc.end.quoted) continue;
      Scanner body(start.substr(0, size), found_, depth_);
      for (Word ignored; !body.rest_.empty();) {
        if (body.eat("\\") || !body.expansion(ignored)) body.next();
      }
    }
  }

  bool eat(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view next() { return take(1); }
  std::string_view skip_to(char letter) { return take(rest_.find(letter)); }
  void skip_blanks() {
    while (eat(" ") || eat("\t") || eat("\\\n")) {
    }
  }

  std::string_view rest_;
  Findings& found_;
  int depth_;
  std::vector<Heredoc> heredocs_;
};

}  // namespace

std::vector<std::string> programs_named(std::string_view line) {
  Findings found;
  Scanner(line, found, 0).commands();
  std::erase_if(found.programs,
                [&](const std::string& name) { return found.functions.contains(name); });
  return found.programs;
}

std::string quote(std::string_view word) {
  const bool plain = sys::lower(word).find_first_not_of(
                         "abcdefghijklmnopqrstuvwxyz0123456789_-./:,+@%") == std::string::npos;
  if (plain && !word.empty()) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

std::string line_of(const std::string& line, const std::vector<std::string>& argv) {
  std::string text = line;
  for (const std::string& argument : argv) text += (text.empty() ? "" : " ") + quote(argument);
  return text;
}

}  // namespace hutch::shell
// NOLINTEND(misc-no-recursion)
