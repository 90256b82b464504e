// Turns UTF-16 into UTF-8 and drops byte-order marks.
#include "text/io/transcoder.h"

#include <unicode/utf16.h>

#include <algorithm>
#include <array>

#include "onmt/base/error.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr std::string_view kUtf16LittleMark = "\xFF\xFE";
constexpr std::string_view kUtf16BigMark = "\xFE\xFF";
constexpr std::string_view kUtf32LittleMark{"\xFF\xFE\0\0", 4};
constexpr std::string_view kUtf32BigMark{"\0\0\xFE\xFF", 4};
constexpr char kInvalidByte = '\xFF';

bool is_partial_mark(std::string_view head) {
  return std::ranges::any_of(
      std::array{kUtf8Mark, kUtf16BigMark, kUtf32LittleMark, kUtf32BigMark},
      [&](std::string_view mark) { return head.size() < mark.size() && mark.starts_with(head); });
}

// Latin text in UTF-16 is valid UTF-8 with a NUL in every other byte, and would be misread.
bool alternates_with_nul(std::string_view head) {
  constexpr std::size_t kTelling = 16;
  if (head.size() < kTelling) return false;
  for (std::size_t at = 1; at < kTelling; ++at) {
    if ((head[at] == '\0') == (head[at - 1] == '\0')) return false;
  }
  return true;
}

}  // namespace

void Transcoder::convert(std::string_view bytes, bool last, std::string& text) {
  if (is_utf8()) {
    text += bytes;
    return;
  }
  held_ += bytes;
  if (!decided()) {
    if (!last && is_partial_mark(held_)) return;
    decide();
  }
  if (is_utf8()) {
    text += std::exchange(held_, {});
  } else {
    convert_held_utf16(last, text);
  }
}

void Transcoder::decide() {
  if (held_.starts_with(kUtf32LittleMark) || held_.starts_with(kUtf32BigMark)) {
    throw UserError(name_ + " is UTF-32; convert it with `iconv -f UTF-32 -t UTF-8`");
  }
  if (alternates_with_nul(held_)) {
    throw UserError(name_ + " looks like UTF-16 without a byte-order mark; convert it with " +
                    "`iconv -f UTF-16" + (held_[0] == '\0' ? "BE" : "LE") + " -t UTF-8`");
  }
  encoding_ = Encoding::kUtf8;
  if (held_.starts_with(kUtf16LittleMark)) encoding_ = Encoding::kUtf16Little;
  if (held_.starts_with(kUtf16BigMark)) encoding_ = Encoding::kUtf16Big;
  if (!is_utf8()) mark_bytes_ = kUtf16BigMark.size();
  if (held_.starts_with(kUtf8Mark)) mark_bytes_ = kUtf8Mark.size();
  held_.erase(0, mark_bytes_);
}

void Transcoder::convert_held_utf16(bool last, std::string& text) {
  const std::size_t high = encoding_ == Encoding::kUtf16Big ? 0 : 1;
  const auto unit_at = [&](std::size_t at) {
    return static_cast<char32_t>((held_[at + high] & 0xFF) << 8 | (held_[at + 1 - high] & 0xFF));
  };
  std::size_t at = 0;
  for (; at + 2 <= held_.size(); at += 2) {
    const char32_t unit = unit_at(at);
    if (!U16_IS_SURROGATE(unit)) {
      append_utf8(text, unit);
    } else if (U16_IS_LEAD(unit) && at + 4 > held_.size()) {
      break;
    } else if (U16_IS_LEAD(unit) && U16_IS_TRAIL(unit_at(at + 2))) {
      at += 2;
      append_utf8(text, U16_GET_SUPPLEMENTARY(unit, unit_at(at)));
    } else {
      text += kInvalidByte;
    }
  }
  held_.erase(0, at);
  if (last && !std::exchange(held_, {}).empty()) text += kInvalidByte;
}

}  // namespace onmt
