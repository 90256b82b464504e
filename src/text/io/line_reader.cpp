// Streams the lines of a file or pipe as UTF-8.
#include "onmt/text/line_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/text/byte_stream.h"
#include "onmt/text/scripts.h"
#include "onmt/text/utf8.h"

namespace onmt {

struct LineReader::State {
  State(ByteStream bytes, BadLines policy, DeclaredEncoding encoding)
      : stream(std::move(bytes)), declared(encoding), bad_lines(policy) {}

  // Enough of a line to tell that it is too long, and to see the whole character at the limit.
  static constexpr std::size_t kOverlong = kMaxLineBytes + 4;

  // Moves `line_end` to the next LF, or to the end of `text`. True if a line can be given.
  bool find_line() {
    line_end = std::min(text.find('\n', line_end), text.size());
    if (line_end < text.size() || stream.ended()) return true;
    if (line_end - line_start < kOverlong) return false;
    if (bad_lines != BadLines::kRepair) return true;
    line_end = line_start + kOverlong;
    discarded += text.size() - line_end;
    text.resize(line_end);
    return false;
  }

  bool is_plain() const { return decoder && decoder->is_utf8() && !stream.is_compressed(); }

  void read_more() {
    text.erase(0, line_start);
    line_end -= line_start;
    line_start = 0;
    std::string_view piece = stream.read_piece();
    if (!decoder && piece.empty() && !stream.ended()) return;
    if (!decoder) decoder.emplace(piece, stream.name(), declared);
    decoder->decode(piece, stream.ended(), text);
  }

  // A few NULs are text, but a file that is full of them would be misread.
  void refuse_nul_damage() const {
    constexpr std::ptrdiff_t kFewest = 4;
    const std::ptrdiff_t nuls = std::ranges::count(text, '\0');
    if (nuls < kFewest || 4 * nuls < std::ssize(text)) return;
    throw UserError(
        fmt::format("{} is full of NUL bytes; if it is UTF-16 without a byte-order mark, convert "
                    "it with `iconv -f UTF-16LE -t UTF-8`, or -f UTF-16BE",
                    stream.name()));
  }

  // One CR inside a line is more likely damage than a line end, unless the file has no LF at all.
  bool has_cr_line_ends(std::string_view line) const {
    if (line.find('\r') == line.npos) return false;
    const bool is_whole_file = line_number == 1 && stream.ended() && line_start == text.size();
    return std::ranges::count(trim(line), '\r') >= (is_whole_file ? 1 : 2);
  }

  void report(const std::string& problem, const char* cure, const char* repair_note, bool refuse) {
    flaw = fmt::format("{}: line {} {}; {}", stream.name(), line_number, problem,
                       refuse ? cure : repair_note);
    if (refuse) throw UserError(flaw);
  }

  std::string_view checked(std::string_view line) {
    const bool has_crs = has_cr_line_ends(line);
    if (has_crs && !std::exchange(named_crs, true)) {
      flaw = fmt::format("{}: line {} {}", stream.name(), line_number, kCrLineEndsAdvice);
    }
    if (line.size() > kMaxLineBytes) {
      std::string problem = "is longer than the limit of 1 MiB";
      if (has_crs) problem.append(" and ").append(kCrLineEndsAdvice);
      report(problem, "is this text with one sentence per line?", "it was cut",
             bad_lines != BadLines::kRepair);
      line = line.substr(0, grapheme_start(line, kMaxLineBytes));
    }
    const std::size_t invalid = find_invalid_utf8(line);
    if (invalid == std::string_view::npos) return line;
    report(
        fmt::format("is not valid UTF-8 (byte {} is 0x{:02X})", invalid + 1, line[invalid] & 0xFF),
        "convert the file, for example with `iconv -f WINDOWS-1252 -t UTF-8`",
        "U+FFFD stands for what is wrong", bad_lines == BadLines::kRefuse);
    repaired = repair_utf8(line);
    return repaired;
  }

  ByteStream stream;
  std::optional<TextDecoder> decoder;  // once the first bytes have come
  DeclaredEncoding declared;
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
  bool ended_with_cr = false;
  bool named_crs = false;
};

LineReader::LineReader(const std::string& path, BadLines bad_lines)
    : LineReader(ByteStream(path), bad_lines) {}
LineReader::LineReader(ByteStream stream, BadLines bad_lines, DeclaredEncoding declared)
    : state_(std::make_unique<State>(std::move(stream), bad_lines, declared)) {}
LineReader::~LineReader() = default;
LineReader::LineReader(LineReader&&) noexcept = default;
LineReader& LineReader::operator=(LineReader&&) noexcept = default;

bool LineReader::next(std::string_view& line) {
  State& state = *state_;
  while (!state.find_line()) state.read_more();
  if (state.line_start == state.text.size()) return false;
  if (state.line_number == 0) state.refuse_nul_damage();
  line = std::string_view(state.text).substr(state.line_start, state.line_end - state.line_start);
  ++state.line_number;
  state.line_offset = state.next_offset;
  state.next_offset += line.size() + 1 + std::exchange(state.discarded, 0);
  state.line_start = state.line_end = std::min(state.line_end + 1, state.text.size());
  state.ended_with_cr = line.ends_with('\r');
  if (state.ended_with_cr) line.remove_suffix(1);
  state.flaw.clear();
  line = state.checked(line);
  if (state.bad_lines != BadLines::kRefuse) line = without_byte_order_marks(line);
  return true;
}

bool LineReader::ready(int wait_ms) {
  while (!state_->find_line()) {
    if (!state_->stream.ready(std::exchange(wait_ms, 0))) return false;
    state_->read_more();
  }
  return true;
}

std::uint64_t LineReader::line_number() const {
  return state_->line_number;
}

bool LineReader::ended_with_cr() const {
  return state_->ended_with_cr;
}

const std::string& LineReader::flaw() const {
  return state_->flaw;
}

std::uint64_t LineReader::line_offset() const {
  return state_->line_offset + (state_->is_plain() ? state_->decoder->mark_bytes() : 0);
}

const std::string& LineReader::name() const {
  return state_->stream.name();
}

bool LineReader::is_regular_file() const {
  return state_->stream.is_regular_file();
}

bool LineReader::is_plain_file() {
  if (!is_regular_file()) return false;
  while (!state_->decoder) state_->read_more();
  return state_->is_plain();
}

double LineReader::progress() const {
  const double read = state_->stream.progress();
  const auto given = static_cast<double>(state_->next_offset);
  const auto waiting = static_cast<double>(state_->text.size() - state_->line_start);
  return read < 0 || waiting == 0 ? read : read * given / (given + waiting);
}

std::string read_text_file(const std::string& path, std::size_t max_bytes, BadLines bad_lines) {
  LineReader reader(path, bad_lines);
  LineReader::State& state = *reader.state_;
  const auto too_long = [&] {
    return UserError(fmt::format("{} is larger than the limit of {} bytes; is it the right file?",
                                 reader.name(), max_bytes));
  };
  // CRLF can double the bytes of a text, and UTF-32 takes up to four times as many.
  std::error_code no_size;
  const std::uintmax_t file_bytes = std::filesystem::file_size(path, no_size);
  if (!no_size && file_bytes / (reader.is_plain_file() ? 2 : 8) > max_bytes) throw too_long();
  std::string text;
  for (std::string_view line;; text.append(line) += '\n') {
    for (; !state.find_line(); state.read_more()) {
      if (state.discarded > max_bytes) throw too_long();
    }
    if (!reader.next(line)) return text;
    if (text.size() + line.size() > max_bytes) throw too_long();
  }
}

}  // namespace onmt
