// BERT's tokeniser (Devlin et al. 2019), as the `tokenizers` package implements it.

#include <unicode/uchar.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "onmt/text/utf8.h"
#include "text/codec/imported_tokenizers.h"

namespace onmt {
namespace {

constexpr std::string_view kContinuation = "##";

bool is_ideograph(char32_t character) {
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return std::ranges::any_of(kBlocks, [&](const auto& block) {
    return character >= block.first && character <= block.second;
  });
}

// The package's tables of categories are those of Unicode 8.
bool has_known_category(char32_t character, std::uint32_t mask) {
  if ((U_GET_GC_MASK(static_cast<UChar32>(character)) & mask) == 0) return false;
  UVersionInfo age;
  u_charAge(static_cast<UChar32>(character), age);
  return age[0] <= 8;
}

bool is_discarded(char32_t character) {
  if (character == '\t' || character == '\n' || character == '\r') return false;
  return character == kReplacementCharacter ||
         has_known_category(character, U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK);
}

bool is_bert_punctuation(char32_t character) {
  return character < 0x80 ? std::ispunct(static_cast<int>(character)) != 0
                          : has_known_category(character, U_GC_P_MASK);
}

class WordPieceTokenizer final : public Segmenter {
 public:
  explicit WordPieceTokenizer(const CodecContents& contents)
      : settings_(contents.imported),
        vocabulary_(contents.vocabularies.source),
        unknown_(vocabulary_.token(contents.ids.unknown.source)) {}

  void segment(Side /*side*/, std::string_view text, Random* /*random*/,
               Tokens& tokens) const override {
    const std::string spaced = normalize(text);
    for (const std::string_view word : split_words(spaced)) append_pieces(word, tokens);
  }

  std::string merge(const Tokens& tokens) const override {
    return replace_all(join(tokens, " "), " " + std::string(kContinuation), "");
  }

 private:
  // Also puts spaces around punctuation.
  std::string normalize(std::string_view text) const {
    std::string clean;
    for (const char32_t character : to_characters(text)) {
      if (is_discarded(character)) continue;
      const bool isolated = settings_.split_ideographs && is_ideograph(character);
      (isolated ? append_isolated : append_utf8)(clean, character);
    }
    std::string spaced;
    for (const char32_t character :
         to_characters(settings_.strip_accents ? decompose(clean) : clean)) {
      if (settings_.strip_accents && has_known_category(character, U_GC_MN_MASK)) continue;
      if (is_bert_punctuation(character)) {
        append_isolated(spaced, character);
      } else if (!settings_.lowercase) {
        append_utf8(spaced, character);
      } else if (character == U'İ') {  // the one letter whose lower case is two characters
        spaced += "i\u0307";
      } else {
        append_utf8(spaced, u_tolower(static_cast<UChar32>(character)));
      }
    }
    return spaced;
  }

  // The longest piece first. A word that cannot be spelled is one unknown token.
  void append_pieces(std::string_view word, Tokens& tokens) const {
    const std::size_t first = tokens.size();
    const auto characters = std::ssize(word) - std::ranges::count_if(word, is_continuation_byte);
    while (!word.empty() && characters <= kMaxWordPieceCharacters) {
      const std::string_view prefix = tokens.size() == first ? "" : kContinuation;
      std::string piece = std::string(prefix).append(word);
      while (piece.size() > prefix.size() && vocabulary_.find(piece) == kNoToken) piece.pop_back();
      if (piece.size() == prefix.size()) break;
      word.remove_prefix(piece.size() - prefix.size());
      tokens.push_back(std::move(piece));
    }
    if (word.empty()) return;
    tokens.resize(first);
    tokens.push_back(unknown_);
  }

  ImportedSettings settings_;
  Vocabulary vocabulary_;
  std::string unknown_;
};

}  // namespace

SegmenterPtr make_wordpiece_tokenizer(const CodecContents& contents) {
  return std::make_shared<WordPieceTokenizer>(contents);
}

}  // namespace onmt
