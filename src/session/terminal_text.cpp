#include "session/terminal_text.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/sys/text.hpp"

namespace hutch::session {
namespace {

/// Lines of text. What is written after the cursor has gone back replaces all the rest of its line.
class Screen {
 public:
  void write(std::string_view text) {
    erase_rest();
    lines_[row_] += text;
    column_ = lines_[row_].size();
  }

  void next_line(bool with_return) {
    // A file's own line ends are kept, since a model may have to edit it.
    if (with_return && column_ > 0) lines_[row_] += '\r';
    if (++row_ == lines_.size()) lines_.emplace_back();
    column_ = 0;
  }

  void go_to_start() { column_ = 0; }
  void save_place() { saved_ = {row_, column_}; }

  void restore_place() {
    row_ = std::min(saved_.first, lines_.size() - 1);
    column_ = std::min(saved_.second, lines_[row_].size());
  }

  void back_up() {
    if (column_ == 0) return;
    go_left(1);
    erase_rest();
  }

  void control(std::string_view parameters, char action) {
    constexpr std::size_t kMostDigits = 6;
    const bool is_number = parameters.size() <= kMostDigits &&
                           parameters.find_first_not_of("0123456789") == std::string_view::npos;
    const std::size_t number = is_number ? sys::to_integer(parameters).value_or(0) : 0;
    const std::size_t steps = std::max<std::size_t>(number, 1);
    if (action == 'A' || action == 'F') row_ -= std::min(row_, steps);
    if (action == 'B' || action == 'E') row_ = std::min(row_ + steps, lines_.size() - 1);
    if (std::string_view("ABEF").find(action) != std::string_view::npos ||
        (action == 'G' && steps == 1)) {
      column_ = 0;
    }
    if (action == 'D') go_left(steps);
    if (action == 's') save_place();
    if (action == 'u') restore_place();
    if (action == 'K' && number > 0) column_ = 0;
    if (action == 'K') erase_rest();
    if (action == 'J' && number == 2) clear();
  }

  [[nodiscard]] std::string text() const { return sys::join(lines_, "\n"); }

 private:
  void erase_rest() { lines_[row_].resize(column_); }

  void go_left(std::size_t characters) {
    while (column_ > 0 && characters > 0) {
      if ((lines_[row_][--column_] & 0xc0) != 0x80) --characters;
    }
  }

  /// What came before the first clear stays. Each later one drops the screenful before it.
  void clear() {
    if (!top_) top_ = lines_.size() - (lines_.back().empty() ? 1 : 0);
    lines_.resize(*top_);
    lines_.emplace_back();
    row_ = *top_;
    column_ = 0;
  }

  std::vector<std::string> lines_{""};
  std::size_t row_ = 0;
  std::size_t column_ = 0;  ///< In bytes.
  std::pair<std::size_t, std::size_t> saved_;
  std::optional<std::size_t> top_;
};

/// Acts on the escape sequence that starts `text`, and gives its size.
std::size_t take_escape(std::string_view text, Screen& screen) {
  const auto skip = [&](std::size_t at, char low, char high) {
    while (at < text.size() && text[at] >= low && text[at] <= high) ++at;
    return at;
  };
  if (text.starts_with("\x1b[")) {
    const std::size_t end = skip(2, ' ', '?');
    if (end == text.size() || text[end] < '@' || text[end] > '~') return end;
    screen.control(text.substr(2, end - 2), text[end]);
    return end + 1;
  }
  // A title or a link's address. One that is never closed ends with its line.
  if (text.starts_with("\x1b]")) {
    const std::size_t end = std::min(text.find_first_of("\a\x1b\n", 2), text.size());
    return end < text.size() && text[end] == '\a' ? end + 1 : end;
  }
  if (text.substr(1).starts_with('7')) screen.save_place();
  if (text.substr(1).starts_with('8')) screen.restore_place();
  const std::size_t end = skip(1, ' ', '/');
  return end < text.size() && text[end] >= '0' && text[end] <= '~' ? end + 1 : end;
}

}  // namespace

std::string without_redraws(std::string_view output) {
  if (output.find_first_of("\r\b\x1b") == std::string_view::npos) return std::string(output);
  Screen screen;
  while (!output.empty()) {
    std::size_t size = 1;
    if (output.starts_with("\r\n") || output[0] == '\n') {
      size = output[0] == '\r' ? 2 : 1;
      screen.next_line(size == 2);
    } else if (output[0] == '\r') {
      screen.go_to_start();
    } else if (output[0] == '\b') {
      screen.back_up();
    } else if (output[0] == '\x1b') {
      size = take_escape(output, screen);
    } else {
      size = std::min(output.find_first_of("\r\n\b\x1b"), output.size());
      screen.write(output.substr(0, size));
    }
    output.remove_prefix(size);
  }
  return screen.text();
}

}  // namespace hutch::session
