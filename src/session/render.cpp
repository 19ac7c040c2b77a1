// Results in words.

#include "session/render.hpp"

#include "base/sys/text.hpp"
#include "hutch/session.hpp"
#include "session/terminal_text.hpp"

namespace hutch {
namespace {

/// At most `budget` bytes of UTF-8, with the middle left out if need be.
std::string fit(std::string_view bytes, std::size_t budget) {
  std::string text = sys::valid_utf8(bytes);
  if (text.size() <= budget) return text;
  std::string gap =
      "\n[... " + std::to_string(text.size() - budget) + " or more bytes left out ...]\n";
  if (gap.size() > budget) gap.clear();
  std::size_t head = (budget - gap.size()) / 2;
  std::size_t tail = text.size() - head;
  const auto splits_a_character = [&](std::size_t at) {
    return at < text.size() && (text[at] & 0xc0) == 0x80;
  };
  while (splits_a_character(head)) --head;
  while (splits_a_character(tail)) ++tail;
  return text.substr(0, head) + gap + text.substr(tail);
}

std::string as_lines(const std::string& text) {
  return text.empty() || text.ends_with('\n') ? text : text + "\n";
}

std::string on_screen(const std::string& output) {
  return session::without_redraws(sys::valid_utf8(output));
}

/// The notes matter most, and then the end of each stream.
std::string compose(const std::string& out, const std::string& err, std::vector<std::string> notes,
                    const std::vector<Blocked>& blocked, std::size_t budget) {
  for (const Blocked& entry : blocked) {
    std::erase(notes, entry.hint);
    notes.push_back(render(entry));
  }
  std::string ending;
  for (const std::string& note : notes) ending += "[" + note + "]\n";
  const bool silent = out.empty() && err.empty();
  ending = fit(ending, silent ? budget : budget / 2);
  const std::size_t room = budget - ending.size();
  const std::string errors =
      fit(as_lines(err), std::max(room / 2, room - std::min(room, out.size() + 1)));
  const std::string whole = fit(as_lines(out), room - errors.size()) + errors + ending;
  return whole.empty() ? fit("[no output]\n", budget) : whole;
}

}  // namespace

std::string session::describe_changes(std::span<const Change> changes) {
  constexpr std::size_t kMostNamed = 40;
  std::vector<std::string> named;
  for (const Change& change : changes.first(std::min(changes.size(), kMostNamed))) {
    named.push_back(std::string(to_string(change.kind)) + " " +
                    sys::printable(sys::valid_utf8(change.path)));
  }
  if (changes.size() > kMostNamed)
    named.push_back("and " + std::to_string(changes.size() - kMostNamed) + " more");
  return "changes: " + (named.empty() ? "none" : sys::join(named, ", "));
}

std::string render(const Blocked& blocked) {
  std::string line = "blocked: " + std::string(to_string(blocked.layer)) + " " + blocked.action;
  if (!blocked.target.empty()) line += " " + blocked.target;
  if (blocked.count > 1) line += " (" + std::to_string(blocked.count) + " times)";
  return sys::printable(line + ". " + blocked.hint);
}

std::string render(const RunResult& result, std::size_t budget) {
  std::vector<std::string> notes;
  const std::string status = "exit status " + std::to_string(result.exit_code);
  if (result.outcome != Outcome::Exited) {
    notes.push_back(std::string(to_string(result.outcome)) + ", " + status);
  } else if (result.exit_code != 0) {
    notes.push_back(status);
  }
  if (result.truncated) notes.emplace_back("the output was too long, and its middle was dropped");
  for (const std::string& file : {result.out_file, result.err_file}) {
    if (!file.empty()) notes.push_back("more of the output is in " + file);
  }
  if (result.job) {
    notes.push_back("what it left running is job " + std::to_string(*result.job));
  } else if (result.leftovers > 0) {
    notes.push_back("killed what it left running (" + std::to_string(result.leftovers) + ")");
    notes.emplace_back("to keep a server or a watcher running, start it as a background job");
  }
  notes.insert(notes.end(), result.hints.begin(), result.hints.end());
  const std::string errors = on_screen(result.err);
  return compose(on_screen(result.out), errors.empty() ? "" : "[stderr]\n" + errors, notes,
                 result.blocked, budget);
}

std::string render(const Cell& cell, std::size_t budget) {
  std::vector<std::string> notes;
  if (cell.timed_out) notes.emplace_back("timeout");
  if (cell.truncated) notes.emplace_back("some output was dropped");
  if (!cell.images.empty()) notes.push_back("images: " + std::to_string(cell.images.size()));
  for (const std::string& path : cell.figures) notes.push_back("figure: " + path);
  if (cell.changes) notes.push_back(session::describe_changes(*cell.changes));
  notes.insert(notes.end(), cell.hints.begin(), cell.hints.end());
  return compose(on_screen(cell.text), on_screen(cell.error.value_or("")), notes, cell.blocked,
                 budget);
}

}  // namespace hutch
