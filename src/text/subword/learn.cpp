// Learns subword models from sentences.
#include "onmt/text/learn.h"

#include <fmt/core.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <map>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/text/hints.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/onmt_tokenizer/word.h"
#include "text/subword/bpe.h"
#include "text/subword/learn_merges.h"
#include "text/subword/spm_spec.h"

namespace onmt {
namespace {

constexpr std::size_t kSpecialPieces = 4;
constexpr std::size_t kBytePieces = 256;
constexpr std::size_t kRoomForWholePieces = 100;
// Longer words are junk or whole paragraphs; their beginning says enough.
constexpr std::size_t kMaxLearnedWordBytes = 1024;

std::vector<TokenCount> count_words(std::span<const std::string> sentences,
                                    std::string_view prefix) {
  TokenCounter counter;
  Tokens words;
  for (const std::string& sentence : sentences) {
    words.clear();
    for (const std::string_view word : split(trim(sentence), " ")) {
      if (!word.empty()) words.emplace_back(prefix).append(word, 0, kMaxLearnedWordBytes);
    }
    counter.add(words);
  }
  std::vector<TokenCount> counts = counter.sorted();
  if (counts.empty()) throw UserError("the corpus holds no text to learn subwords from");
  return counts;
}

// The characters that are not vanishingly rare, most frequent first, after the space mark.
Tokens find_alphabet(std::span<const TokenCount> words) {
  constexpr std::int64_t kRareOneIn = 2'000'000;
  std::map<char32_t, std::int64_t> counts;
  std::int64_t total = 0;
  for (const TokenCount& word : words) {
    for (const char32_t character : to_characters(word.token)) {
      counts[character] += word.count;
      total += word.count;
    }
  }
  std::vector<std::pair<std::int64_t, char32_t>> ranked;
  for (const auto& [character, count] : counts) {
    const bool printable = character >= ' ' && character != kReplacementCharacter;
    if (printable && character != U'▁' && count > total / kRareOneIn) {
      ranked.emplace_back(-count, character);
    }
  }
  std::ranges::sort(ranked);
  Tokens alphabet{std::string(kSpaceMark)};
  for (const auto& entry : ranked) append_utf8(alphabet.emplace_back(), entry.second);
  return alphabet;
}

// Cuts words between letters, digits and the rest, so that "dog." and "dog" share a piece.
std::vector<TokenCount> split_by_class(std::span<const TokenCount> words, bool split_digits) {
  const auto class_of = [](char32_t character) {
    if (is_part_of_word(character)) return 'L';
    return is_number(character) ? 'N' : 'P';
  };
  std::vector<TokenCount> runs;
  for (const TokenCount& word : words) {
    char previous = 0;  // nothing yet, or the space mark, which joins what follows
    for (const char32_t character : to_characters(word.token)) {
      const bool is_space_mark = character == U'▁';
      const bool stands_alone = split_digits && is_decimal_digit(character);
      if (is_space_mark || stands_alone || (previous != 0 && previous != class_of(character))) {
        runs.push_back({"", word.count});
      }
      append_utf8(runs.back().token, character);
      previous = stands_alone ? 'D' : class_of(character);
      if (is_space_mark) previous = 0;
    }
  }
  return runs;
}

// Pieces of several characters, best first, then the alphabet.
std::vector<SpmSpec::Piece> learn_bpe_pieces(std::span<const TokenCount> words,
                                             const Tokens& alphabet, std::size_t count,
                                             bool split_digits) {
  Tokens symbols;
  for (const Merge& merge :
       learn_merges(split_by_class(words, split_digits), alphabet, count - alphabet.size())) {
    symbols.push_back(merge.left + merge.right);
  }
  symbols.insert(symbols.end(), alphabet.begin(), alphabet.end());
  const Vocabulary distinct(symbols);
  std::vector<SpmSpec::Piece> pieces;
  for (TokenId id = 0; id < distinct.size(); ++id) {
    if (distinct.find(symbols[id]) == id) pieces.push_back({symbols[id], -static_cast<float>(id)});
  }
  return pieces;
}

// Its own type in older versions of the library, and Abseil's from 0.2.2.
using SpmStatus = decltype(std::declval<sentencepiece::SentenceIterator>().status());

class SentenceList final : public sentencepiece::SentenceIterator {
 public:
  explicit SentenceList(std::span<const std::string> sentences) : left_(sentences) {}

  bool done() const override { return left_.empty(); }
  void Next() override { left_ = left_.subspan(1); }
  const std::string& value() const override { return left_.front(); }
  SpmStatus status() const override { return {}; }

 private:
  std::span<const std::string> left_;
};

std::vector<SpmSpec::Piece> learn_unigram_pieces(std::span<const std::string> sentences,
                                                 std::size_t count, bool split_digits) {
  SentenceList list(sentences);
  std::string model;
  // The thread count is fixed because it changes the order of sums.
  const SpmStatus status =
      sentencepiece::SentencePieceTrainer::Train({{"minloglevel", "2"},
                                                  {"model_type", "unigram"},
                                                  {"vocab_size", std::to_string(count + 1)},
                                                  {"hard_vocab_limit", "false"},
                                                  {"split_digits", split_digits ? "true" : "false"},
                                                  {"bos_id", "-1"},
                                                  {"eos_id", "-1"},
                                                  {"normalization_rule_name", "identity"},
                                                  {"num_threads", "8"}},
                                                 &list, &model);
  SpmSpec spec;
  if (!status.ok() || !spec.parse(model)) {
    throw UserError(
        fmt::format("no unigram model could be learned; raise -vocab_size or use "
                    "-vocab_type bpe ({})",
                    std::string(status.message())));
  }
  // The library splits only ASCII and full-width digits.
  std::erase_if(spec.pieces, [&](const SpmSpec::Piece& piece) {
    const std::u32string characters = to_characters(piece.text);
    return piece.type != SpmSpec::Type::kNormal ||
           (split_digits && characters.size() > 1 &&
            std::ranges::any_of(characters, is_decimal_digit));
  });
  return spec.pieces;
}

// Whether a good part of the sentences start as SentencePiece's output does.
bool is_cut_into_pieces(std::span<const std::string> sentences) {
  const auto is_cut = [](const std::string& sentence) { return sentence.starts_with(kSpaceMark); };
  return 4 * std::ranges::count_if(sentences, is_cut) > std::ssize(sentences);
}

SpmSpec start_model(bool byte_fallback) {
  SpmSpec spec{.byte_fallback = byte_fallback};
  spec.pieces.push_back({std::string(kUnknownToken), 0, SpmSpec::Type::kUnknown});
  for (const std::string_view token : {kPaddingToken, kStartToken, kEndToken}) {
    spec.pieces.push_back({std::string(token), 0, SpmSpec::Type::kControl});
  }
  for (std::size_t byte = 0; byte_fallback && byte < kBytePieces; ++byte) {
    spec.pieces.push_back({fmt::format("<0x{:02X}>", byte), 0, SpmSpec::Type::kByte});
  }
  return spec;
}

}  // namespace

std::string learn_sentencepiece(std::span<const std::string> sentences, int vocab_size,
                                LearnedSubwords type, bool split_digits,
                                const Tokens& whole_pieces) {
  const std::vector<TokenCount> words = count_words(sentences, kSpaceMark);
  Tokens alphabet = find_alphabet(words);
  const auto size = static_cast<std::size_t>(vocab_size);
  if (size <= kSpecialPieces) throw UserError("a subword model needs more than 4 pieces");
  const std::size_t with_bytes =
      kSpecialPieces + kBytePieces + std::min(alphabet.size(), kBytePieces);
  const bool byte_fallback = size >= with_bytes;
  const bool has_room =
      size >= (byte_fallback ? with_bytes + whole_pieces.size() : kRoomForWholePieces);
  const std::span whole(whole_pieces.data(), has_room ? whole_pieces.size() : 0);
  if (!byte_fallback) {
    log::warning(
        fmt::format("-vocab_size {} leaves no room for the 256 byte pieces, so characters "
                    "outside the vocabulary become <unk>",
                    vocab_size));
  }
  SpmSpec spec = start_model(byte_fallback);
  for (const std::string& piece : whole)
    spec.pieces.push_back({piece, 0, SpmSpec::Type::kUserDefined});
  const std::size_t room = size - spec.pieces.size();
  // With thousands of characters, the rarest are spelled in bytes to leave room for words.
  alphabet.resize(std::min({alphabet.size(), room, std::max(kBytePieces, room * 3 / 4)}));
  const bool bpe = type == LearnedSubwords::kBpe;
  spec.algorithm = bpe ? SpmSpec::Algorithm::kBpe : SpmSpec::Algorithm::kUnigram;
  std::ranges::move(bpe ? learn_bpe_pieces(words, alphabet, room, split_digits)
                        : learn_unigram_pieces(sentences, room, split_digits),
                    std::back_inserter(spec.pieces));
  return spec.serialize();
}

std::string learn_subword_model(std::span<const std::string> sentences, SubwordType type,
                                int size) {
  std::vector<std::string> plain(sentences.size());
  for (std::size_t index = 0; index < sentences.size(); ++index) {
    for (const std::string_view token : split(sentences[index], " ")) {
      const onmttok::Word word{replace_all(token, kDefaultJoiner, "")};
      if (!word.is_placeholder()) plain[index].append(word.text) += ' ';
    }
  }
  if (type != SubwordType::kBpe) return learn_sentencepiece(plain, size, LearnedSubwords::kUnigram);
  const std::vector<TokenCount> words = count_words(plain, "");
  std::vector<Merge> merges = learn_merges(words, find_alphabet(words), size, kEndOfWord);
  merges.resize(std::min<std::size_t>(merges.size(), size));
  std::string codes = fmt::format("{}\n", kBpeCodesHeader);
  for (const Merge& merge : merges) codes += fmt::format("{} {}\n", merge.left, merge.right);
  return codes;
}

bool needs_learning(const TextOptions& text, const VocabularyOptions& vocabulary) {
  return std::ranges::all_of(kSides, [&](Side side) {
    return vocabulary.path[side].empty() && text.subwords[side].model.empty();
  });
}

std::string learned_source(std::string_view line, const TextOptions& text) {
  return in_unicode_form(line, TextRecipe{.options = text, .composes_source = true}.source_form());
}

TextCodec learn_codec(std::span<const std::string> sentences, const TextOptions& text,
                      const VocabularyOptions& vocabulary,
                      std::span<const CorpusTransforms> corpora) {
  TextRecipe recipe = TextRecipe::load(text);
  recipe.files.source.model =
      learn_sentencepiece(sentences, vocabulary.vocab_size, vocabulary.vocab_type,
                          vocabulary.split_digits, taught_tokens(text.lessons));
  SpmSpec spec;
  spec.parse(recipe.files.source.model);
  recipe.composes_source = true;
  recipe.spells_space_mark = spec.byte_fallback;
  if (is_cut_into_pieces(sentences)) {
    log::warning(
        "the text is full of U+2581, as if SentencePiece had cut it already, and that is read as a "
        "space; give raw text, or the pieces' vocabulary as -src_vocab");
    recipe.spells_space_mark = false;
  }
  return TextCodec::from_options(std::move(recipe), vocabulary, corpora);
}

}  // namespace onmt
