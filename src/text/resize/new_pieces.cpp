// Learns the characters and pieces that a SentencePiece model lacks for some text.
#include "text/resize/new_pieces.h"

#include <algorithm>
#include <cmath>

#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/subword/learn_merges.h"
#include "text/subword/sentencepiece.h"

namespace onmt {
namespace {

constexpr char32_t kFirstSymbolCode = 0x10000;
constexpr std::size_t kMostSymbols = 0xF0000;

std::string symbol_code(std::size_t number) {
  std::string code;
  append_utf8(code, kFirstSymbolCode + static_cast<char32_t>(number));
  return code;
}

bool is_made_of_letters(std::string_view piece) {
  return std::ranges::all_of(to_characters(replace_all(piece, kSpaceMark, "")), is_part_of_word);
}

// Few enough new pieces that each is seen often, since their rows are learned from this text alone.
std::size_t fitting_piece_count(std::int64_t symbols) {
  const auto size = static_cast<double>(symbols);
  return static_cast<std::size_t>(std::min(2 * std::sqrt(size), size / 50));
}

}  // namespace

PieceLearner::PieceLearner(SpmSpec model, const ExtensionOptions& options)
    : model_(std::move(model)), options_(options), pieces_(model_.texts()) {}

void PieceLearner::add_line(const Tokens& tokens, const std::vector<bool>& unknown) {
  std::string bytes;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const TokenId id = pieces_.find(tokens[i]);
    if (id != kNoToken && model_.pieces[id].type == SpmSpec::Type::kByte) {
      bytes += static_cast<char>(std::stoi(tokens[i].substr(3, 2), nullptr, 16));
      continue;
    }
    add_characters(std::exchange(bytes, {}));
    if (id == kNoToken && unknown[i]) {
      add_characters(tokens[i]);
    } else if (id != kNoToken && model_.pieces[id].type == SpmSpec::Type::kNormal) {
      add_symbol(tokens[i], false);
    } else {
      end_word();
    }
  }
  add_characters(bytes);
  end_word();
}

void PieceLearner::add_characters(std::string_view text) {
  for (const char32_t character : to_characters(text)) {
    std::string piece;
    append_utf8(piece, character);
    if (character <= ' ' || character == kReplacementCharacter || has_piece(piece)) {
      end_word();
    } else {
      add_symbol(piece, true);
    }
  }
}

void PieceLearner::add_symbol(const std::string& text, bool is_new) {
  const auto [entry, is_first] = symbol_numbers_.try_emplace(text, symbols_.size());
  if (is_first) {
    symbols_.push_back({text, is_new, is_made_of_letters(text)});
  }
  Symbol& symbol = symbols_[entry->second];
  ++symbol.count;
  const bool merges = symbol.is_letters && entry->second < kMostSymbols;
  if (!merges || (text.starts_with(kSpaceMark) && !model_.space_as_suffix)) end_word();
  if (merges) word_ += symbol_code(entry->second);
  if (text.ends_with(kSpaceMark) && model_.space_as_suffix) end_word();
}

void PieceLearner::end_word() {
  const std::string word = std::exchange(word_, {});
  if (word.empty() || (options_.new_pieces_from != NewPieces::kAny && !holds_new(word))) return;
  words_.add({&word, 1});
  symbols_in_words_ += std::ssize(to_characters(word)) - 1;
}

std::string PieceLearner::spelled(std::string_view symbols) const {
  std::string text;
  for (const char32_t code : to_characters(symbols)) text += symbols_[code - kFirstSymbolCode].text;
  return text;
}

bool PieceLearner::holds_new(std::string_view symbols) const {
  return std::ranges::any_of(to_characters(symbols), [&](char32_t code) {
    return symbols_[code - kFirstSymbolCode].is_new;
  });
}

// In the order of their merges. BPE can reach a piece only through both of its parts.
Tokens PieceLearner::learn_longer(const std::vector<TokenCount>& words,
                                  const Tokens& alphabet) const {
  const std::size_t wanted =
      options_.new_pieces >= 0 ? options_.new_pieces : fitting_piece_count(symbols_in_words_);
  std::set<std::string> reachable(alphabet.begin(), alphabet.end());
  std::set<std::string> texts;
  Tokens learned;
  for (const Merge& merge : learn_merges(words, alphabet, 2 * wanted)) {
    const std::string merged = merge.left + merge.right;
    const bool allowed = options_.new_pieces_from == NewPieces::kAny || holds_new(merged);
    if (!allowed || !reachable.contains(merge.left) || !reachable.contains(merge.right)) continue;
    reachable.insert(merged);
    const std::string text = spelled(merged);
    if (learned.size() < wanted && !has_piece(text) && texts.insert(text).second) {
      learned.push_back(merged);
    }
  }
  return learned;
}

// How often each candidate occurs when words are cut into the fewest.
std::map<std::string, std::int64_t> PieceLearner::count_uses(const std::vector<TokenCount>& words,
                                                             const Tokens& candidates) const {
  std::map<std::string, std::int64_t> uses;
  if (candidates.empty()) return uses;
  SpmSpec even{.pieces = {{"<unk>", 0, SpmSpec::Type::kUnknown}}, .add_leading_space = false};
  for (const std::string& candidate : candidates) even.pieces.push_back({candidate, -1});
  const SentencePiece cutter(even.serialize(), "the new pieces");
  for (const TokenCount& word : words) {
    Tokens cut;
    cutter.encode(word.token, {}, nullptr, cut);
    for (const std::string& piece : cut) uses[piece] += word.count;
  }
  return uses;
}

std::vector<SpmSpec::Piece> PieceLearner::learn() const {
  Tokens alphabet;
  Tokens added;
  double total = 1;
  for (std::size_t number = 0; number < symbols_.size(); ++number) {
    const Symbol& symbol = symbols_[number];
    total += static_cast<double>(symbol.count);
    // Bytes spell a rare character well enough.
    if (symbol.is_new && symbol.count < 2 && model_.byte_fallback) continue;
    alphabet.push_back(symbol_code(number));
    if (symbol.is_new) added.push_back(alphabet.back());
  }
  const std::vector<TokenCount> words = words_.sorted();
  const bool unigram = model_.algorithm == SpmSpec::Algorithm::kUnigram;
  const bool has_merges = unigram || model_.algorithm == SpmSpec::Algorithm::kBpe;
  const std::size_t characters = added.size();
  for (const std::string& longer : has_merges ? learn_longer(words, alphabet) : Tokens{}) {
    added.push_back(longer);
  }
  alphabet.insert(alphabet.end(), added.begin() + static_cast<std::ptrdiff_t>(characters),
                  added.end());
  std::map<std::string, std::int64_t> uses = count_uses(words, unigram ? alphabet : Tokens{});

  const float lowest = model_.lowest_score();
  std::vector<SpmSpec::Piece> pieces;
  for (std::size_t i = 0; i < added.size(); ++i) {
    const std::string text = spelled(added[i]);
    if (!unigram) {
      pieces.push_back({text, lowest - 1 - static_cast<float>(i)});
    } else if (i < characters || uses[added[i]] > 0) {
      // SentencePiece and the `tokenizers` package break ties differently, so there must be none.
      const double tie_breaker = static_cast<double>(stable_hash(text) % 1000) * 1e-4;
      const double score = std::log((static_cast<double>(uses[added[i]]) + 0.5) / (total + 1));
      pieces.push_back(
          {text, static_cast<float>(std::max<double>(score - 0.1, lowest) + tie_breaker)});
    }
  }
  return pieces;
}

}  // namespace onmt
