// Cuts input lines into stretches that the model can translate.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/infer/translator.h"

namespace onmt {

struct SegmentedLine {
  std::vector<Segment> segments;    // none for a blank line
  std::size_t overlong_tokens = 0;  // of the longest stretch that was over the limit, if any was
};

// A language tag or task prefix that was typed at the start of a line goes before each segment.
std::string with_tag(std::string_view tag, std::string_view text);

// Cuts into sentences where `options` ask for that or the line has over `token_limit` tokens, and
// then halves what is still too long. Only a single grapheme that is too long loses tokens.
SegmentedLine split_line(std::string_view line, const TextCodec& codec,
                         const TranslateOptions& options, int token_limit);

}  // namespace onmt
