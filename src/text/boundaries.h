// ICU's boundaries between graphemes, words and sentences.
#pragma once

#include <unicode/brkiter.h>

#include <string>
#include <string_view>

namespace onmt {

enum class TextUnit { kGrapheme, kWord, kSentence };

// An iterator over the byte offsets of `text`, which must outlive its use. It belongs to the
// calling thread, and the next call with the same unit and locale resets it.
icu::BreakIterator& boundaries(TextUnit unit, std::string_view text,
                               const std::string& locale = "");

}  // namespace onmt
