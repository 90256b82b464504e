// Streams the lines of a file or pipe as UTF-8.
#include "onmt/text/line_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/base/error.h"
#include "onmt/text/utf8.h"
#include "text/io/text_stream.h"
#include "text/unicode.h"

namespace onmt {

struct LineReader::State {
  State(const std::string& path, BadLines policy) : stream(path), bad_lines(policy) {}

  // Enough of a line to tell that it is too long, even if it ends in a CR.
  static constexpr std::size_t kOverlong = kMaxLineBytes + 2;

  // Moves `line_end` to the next LF, or to the end of `text`. True if a line can be given.
  bool find_line() {
    line_end = std::min(text.find('\n', line_end), text.size());
    if (line_end < text.size() || stream.ended()) return true;
    if (line_end - line_start < kOverlong) return false;
    if (bad_lines == BadLines::kRefuse) return true;
    line_end = line_start + kOverlong;
    discarded += text.size() - line_end;
    text.resize(line_end);
    return false;
  }

  void read_more() {
    text.erase(0, line_start);
    line_end -= line_start;
    line_start = 0;
    stream.read(text);
  }

  void report(const std::string& problem, const char* cure, const char* mending) {
    flaw = fmt::format("{}: line {} {}; {}", stream.name(), line_number, problem,
                       bad_lines == BadLines::kRefuse ? cure : mending);
    if (bad_lines == BadLines::kRefuse) throw UserError(flaw);
  }

  std::string_view checked(std::string_view line) {
    if (line.size() > kMaxLineBytes) {
      report("is longer than the limit of 1 MiB", "is this text with one sentence per line?",
             "it was cut");
      std::size_t kept = kMaxLineBytes;
      while (kept > 0 && is_continuation_byte(line[kept])) --kept;
      line = line.substr(0, kept);
    }
    const std::size_t invalid = find_invalid_utf8(line);
    if (invalid == std::string_view::npos) return line;
    report(
        fmt::format("is not valid UTF-8 (byte {} is 0x{:02X})", invalid + 1, line[invalid] & 0xFF),
        "convert the file, for example with `iconv -f WINDOWS-1252 -t UTF-8`",
        "U+FFFD stands for what is wrong");
    repaired = repair_utf8(line);
    return repaired;
  }

  TextStream stream;
  BadLines bad_lines;
  std::string text;
  std::size_t line_start = 0;
  std::size_t line_end = 0;     // there is no LF between the two
  std::uint64_t discarded = 0;  // bytes of the coming line that are not in `text`
  std::uint64_t line_number = 0;
  std::uint64_t line_offset = 0;
  std::uint64_t next_offset = 0;
  std::string repaired;
  std::string flaw;
};

LineReader::LineReader(const std::string& path, BadLines bad_lines)
    : state_(std::make_unique<State>(path, bad_lines)) {}
LineReader::~LineReader() = default;
LineReader::LineReader(LineReader&&) noexcept = default;
LineReader& LineReader::operator=(LineReader&&) noexcept = default;

bool LineReader::next(std::string_view& line) {
  State& state = *state_;
  while (!state.find_line()) state.read_more();
  if (state.line_start == state.text.size()) return false;
  line = std::string_view(state.text).substr(state.line_start, state.line_end - state.line_start);
  ++state.line_number;
  state.line_offset = state.next_offset;
  state.next_offset += line.size() + 1 + std::exchange(state.discarded, 0);
  state.line_start = state.line_end = std::min(state.line_end + 1, state.text.size());
  if (line.ends_with('\r')) line.remove_suffix(1);
  state.flaw.clear();
  line = state.checked(line);
  return true;
}

bool LineReader::ready(int wait_ms) {
  while (!state_->find_line()) {
    if (!state_->stream.readable(std::exchange(wait_ms, 0))) return false;
    state_->read_more();
  }
  return true;
}

std::uint64_t LineReader::line_number() const {
  return state_->line_number;
}

const std::string& LineReader::flaw() const {
  return state_->flaw;
}

std::uint64_t LineReader::line_offset() const {
  return state_->line_offset + (state_->stream.is_plain() ? state_->stream.mark_bytes() : 0);
}

const std::string& LineReader::name() const {
  return state_->stream.name();
}

bool LineReader::is_regular_file() const {
  return state_->stream.is_regular_file();
}

bool LineReader::is_plain_file() {
  if (!is_regular_file()) return false;
  while (!state_->stream.format_known()) state_->read_more();
  return state_->stream.is_plain();
}

double LineReader::progress() const {
  const double read = state_->stream.progress();
  const auto given = static_cast<double>(state_->next_offset);
  const auto waiting = static_cast<double>(state_->text.size() - state_->line_start);
  return read < 0 || waiting == 0 ? read : read * given / (given + waiting);
}

std::string read_text_file(const std::string& path, std::size_t max_bytes) {
  LineReader reader(path);
  std::string text;
  for (std::string_view line; reader.next(line);) {
    if (text.size() + line.size() > max_bytes) {
      throw UserError(fmt::format("{} is longer than the limit of {} bytes; is it the right file?",
                                  reader.name(), max_bytes));
    }
    text.append(line) += '\n';
  }
  return text;
}

}  // namespace onmt
