// SubRip and WebVTT subtitles as a document: each cue's text is a passage.
#include <fmt/core.h>

#include <algorithm>

#include "documents/markup/cursor.h"
#include "documents/markup/pieces.h"
#include "documents/translate/filled_document.h"
#include "onmt/base/error.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// "00:01:02,500 --> 00:01:04,000"
bool is_timing(std::string_view line) {
  TextCursor cursor{trim(line)};
  const std::string_view time = cursor.take_while(
      [](char byte) { return is_ascii_digit(byte) || byte == ':' || byte == ',' || byte == '.'; });
  cursor.skip_spaces();
  return time.find(':') != std::string_view::npos && cursor.take("-->");
}

bool is_cue_number(std::string_view line) {
  return std::ranges::all_of(trim(without_byte_order_marks(line)), is_ascii_digit);
}

// The size of what is not text at the start of `text`: {\an8}, <00:01.500>, <v Name> or <c.loud>.
std::size_t leading_cue_code(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  const bool is_tag = text.starts_with("<v ") || text.starts_with("<v.") ||
                      text.starts_with("</v>") || text.starts_with("<c.") ||
                      text.starts_with("<c>") || text.starts_with("</c>") ||
                      (text.starts_with('<') && is_ascii_digit(TextCursor{text, 1}.peek()));
  if (!is_tag && !text.starts_with("{\\")) return 0;
  return text.substr(0, kLongest).find(is_tag ? '>' : '}') + 1;
}

void append_cue_line(MarkedText& cue, std::string_view line) {
  const auto take = [&](Piece::Kind kind, std::size_t size) {
    if (size > 0)
      cue.push_back({kind, std::string(line.substr(0, size)), "", kind == Piece::kPoint});
    line.remove_prefix(size);
  };
  for (std::size_t at = 0; at < line.size();) {
    const std::size_t size = leading_cue_code(line.substr(at));
    if (size > 0) take(Piece::kText, at);
    take(Piece::kPoint, size);
    at = size > 0 ? 0 : at + 1;
  }
  take(Piece::kText, line.size());
}

// Where the words start after the dash that marks a speaker, or 0.
std::size_t after_dash(std::string_view line) {
  TextCursor cursor{line};
  cursor.take("<i>");
  if (!cursor.take("-") && !cursor.take("–") && !cursor.take("—")) return 0;
  cursor.take(" ");
  return is_ascii_digit(cursor.peek()) && line[cursor.at - 1] != ' ' ? 0 : cursor.at;
}

// The lines are one text, except where a dash starts another speaker's.
MarkedText marked_cue(std::string_view text) {
  MarkedText cue;
  for (std::string_view line_end; !text.empty();) {
    const std::string_view whole = pop_line(text);
    std::string_view line = trim_end(whole);
    const std::size_t dash = after_dash(line);
    if (!line_end.empty())
      cue.push_back({dash > 0 ? Piece::kBreak : Piece::kWrap, std::string(line_end)});
    line_end = whole.substr(line.size());
    if (dash > 0) {
      append_cue_line(cue, line.substr(0, dash));
      cue.push_back({Piece::kBreak});
    }
    append_cue_line(cue, line.substr(dash));
  }
  return with_tags_of_text(cue);
}

}  // namespace

void read_subtitles(std::string_view text, FilledDocument& document) {
  const bool is_web = text.starts_with("WEBVTT");
  const auto starts_cue = [](std::string_view rest) {
    const std::string_view first = pop_line(rest);
    return is_timing(first) || (is_cue_number(first) && is_timing(pop_line(rest)));
  };
  const auto is_cue_text = [&](std::string_view rest) {
    return !starts_cue(rest) && !is_blank(pop_line(rest));
  };
  if (trim(text.substr(0, text.find('\n'))).find('\r') != std::string_view::npos) {
    throw UserError(fmt::format("{}: line 1 {}", document.name(), kCrLineEndsAdvice));
  }
  const bool is_empty = is_blank(text);
  bool has_cues = false;
  bool after_timing = false;
  for (std::uint64_t number = 1; !text.empty();) {
    // SubRip has no comments, so text after a blank line is more of the last cue.
    if ((after_timing || (has_cues && !is_web)) && is_cue_text(text)) {
      const char* start = text.data();
      const std::uint64_t first_number = number;
      for (; is_cue_text(text); ++number) pop_line(text);
      const std::string_view lines(start, text.data());
      document.add_gap(marked_cue(trim_end(lines)), first_number, plain_text);
      document.keep(lines.substr(trim_end(lines).size()));
    }
    const std::string_view line = pop_line(text);
    after_timing = is_timing(line);
    has_cues |= after_timing;
    document.keep(line);
    ++number;
  }
  if (!has_cues && !is_web && !is_empty) {
    throw UserError(fmt::format(
        "{} has no subtitles: no line is like 00:00:01,000 --> 00:00:02,500", document.name()));
  }
}

}  // namespace onmt
