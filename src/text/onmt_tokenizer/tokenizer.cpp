// The onmt_tokenize transform, which gives pyonmttok's tokens.
#include "text/onmt_tokenizer/tokenizer.h"

#include <utility>

#include "onmt/base/strings.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

using onmttok::CaseMark;
using onmttok::Casing;
using onmttok::kEscape;
using onmttok::kEscapeDigits;

std::string unescape(std::string_view text) {
  std::string plain;
  for (std::size_t at = text.find(kEscape); at != std::string_view::npos; at = text.find(kEscape)) {
    plain += text.substr(0, at);
    text.remove_prefix(at + kEscape.size());
    const std::string_view digits = text.substr(0, kEscapeDigits);
    const unsigned code = parse_integer<unsigned>(digits, 16).value_or(0);
    if (digits.size() == kEscapeDigits && code != 0 && (code < 0xD800 || code > 0xDFFF)) {
      append_utf8(plain, code);
      text.remove_prefix(kEscapeDigits);
    } else {
      plain += kEscape;
    }
  }
  return plain.append(text);
}

}  // namespace

OnmtTokenizer::OnmtTokenizer(OnmtTokSettings settings, SubwordModel subwords)
    : settings_(std::move(settings)), subwords_(std::move(subwords)) {
  // With nothing else asked for, the tokens are SentencePiece's own.
  if (subwords_.sentencepiece && settings_.mode == OnmtTokSettings::Mode::kNone &&
      !settings_.joiner_annotate && !settings_.spacer_annotate) {
    settings_.spacer_annotate = settings_.no_substitution = true;
  }
}

Tokens OnmtTokenizer::specials() const {
  if (!settings_.case_markup) return {};
  return {std::string(spell(CaseMark::kCapitalize)), std::string(spell(CaseMark::kBeginUpper)),
          std::string(spell(CaseMark::kEndUpper))};
}

void OnmtTokenizer::tokenize(std::string_view text, Random* random, Tokens& tokens) const {
  std::vector<Word> words;
  for (Word& word : onmttok::split_text(text, settings_)) {
    const bool placeholder = word.is_placeholder();
    if (settings_.case_markup && !placeholder) extract_casing(word);
    if (placeholder || !(subwords_.bpe || subwords_.sentencepiece)) {
      words.push_back(std::move(word));
    } else {
      append_subwords(word, subwords_.samples() ? random : nullptr, words);
    }
  }
  const std::vector<onmttok::CaseMarks> marks =
      settings_.case_markup ? plan_case_marks(words, settings_.soft_case_regions)
                            : std::vector<onmttok::CaseMarks>(words.size());
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (marks[at].before != CaseMark::kNone) tokens.emplace_back(spell(marks[at].before));
    append_annotated(words, at, tokens);
    if (marks[at].after != CaseMark::kNone) tokens.emplace_back(spell(marks[at].after));
  }
}

std::vector<onmttok::Word> OnmtTokenizer::cut_with_bpe(const Word& word, Random* random) const {
  const auto spelling = [&](std::string_view piece, bool first, bool last) {
    const bool attaches = !word.keeps_marks_apart;
    std::string token(piece);
    if (settings_.joiner_annotate && !settings_.joiner_new) {
      if (first && word.joins_left && attaches) token.insert(0, settings_.joiner);
      if (!last || (word.joins_right && attaches)) token += settings_.joiner;
    } else if (settings_.spacer_annotate && !settings_.spacer_new && first && !word.joins_left) {
      token.insert(0, kSpaceMark);
    }
    return token;
  };
  std::vector<Word> parts;
  for (const std::string_view piece :
       subwords_.bpe->segment(word.text, subwords_.sampling.alpha, random, spelling)) {
    parts.push_back({.text = std::string(piece), .joins_right = true});
  }
  return parts;
}

std::vector<onmttok::Word> OnmtTokenizer::cut_with_sentencepiece(const Word& word,
                                                                 Random* random) const {
  Tokens pieces;
  subwords_.sentencepiece->encode(word.text, subwords_.sampling, random, pieces);
  std::vector<Word> parts;
  bool after_lone_mark = false;
  for (const std::string& piece : pieces) {
    if (piece == kSpaceMark) {
      after_lone_mark = true;
    } else if (piece.starts_with(kSpaceMark)) {
      parts.push_back({.text = piece.substr(kSpaceMark.size()), .after_space_mark = true});
    } else if (std::exchange(after_lone_mark, false)) {
      parts.push_back({.text = piece, .keeps_marks_apart = true, .after_space_mark = true});
    } else {
      parts.push_back({.text = piece, .joins_left = true});
    }
  }
  if (parts.empty()) parts.push_back(word);
  return parts;
}

void OnmtTokenizer::append_subwords(const Word& word, Random* random,
                                    std::vector<Word>& words) const {
  std::vector<Word> parts =
      subwords_.bpe ? cut_with_bpe(word, random) : cut_with_sentencepiece(word, random);
  parts.front().joins_left = word.joins_left;
  parts.back().joins_right = word.joins_right;
  parts.front().keeps_marks_apart |= word.joins_left && word.keeps_marks_apart;
  parts.back().keeps_marks_apart |= word.joins_right && word.keeps_marks_apart;
  for (Word& part : parts) {
    part.continues_word = &part != parts.data();
    part.casing =
        part.continues_word && word.casing == Casing::kCapitalized ? Casing::kLower : word.casing;
    if (word.casing == Casing::kMixed) part.casing = onmttok::find_casing(part.text);
    words.push_back(std::move(part));
  }
}

void OnmtTokenizer::append_annotated(std::span<const Word> words, std::size_t at,
                                     Tokens& tokens) const {
  const Word& word = words[at];
  std::string_view before;
  std::string_view after;
  bool apart = word.keeps_marks_apart;
  if (settings_.joiner_annotate) {
    if (word.joins_left && at > 0) before = settings_.joiner;
    if (word.joins_right && at + 1 < words.size()) after = settings_.joiner;
    apart = (apart && !word.after_space_mark) || settings_.joiner_new;
  } else if (settings_.spacer_annotate) {
    if (at == 0 ? word.after_space_mark : !word.joins_left && !words[at - 1].joins_right) {
      before = kSpaceMark;
    }
    apart = apart || settings_.spacer_new;
  }
  if (!apart) {
    tokens.emplace_back(before).append(word.text).append(after);
    return;
  }
  for (const std::string_view token : {before, std::string_view(word.text), after}) {
    if (!token.empty()) tokens.emplace_back(token);
  }
}

onmttok::Word OnmtTokenizer::read_annotated(std::string_view token) const {
  Word word;
  if (settings_.spacer_annotate) {
    word.joins_left = !token.starts_with(kSpaceMark);
    if (!word.joins_left) token.remove_prefix(kSpaceMark.size());
  } else {
    const std::string& joiner = settings_.joiner;
    word.joins_right = token.ends_with(joiner);
    word.joins_left = token.starts_with(joiner);
    if (word.joins_right) token.remove_suffix(joiner.size());
    if (token.starts_with(joiner)) token.remove_prefix(joiner.size());
  }
  word.text = token;
  return word;
}

std::string OnmtTokenizer::detokenize(const Tokens& tokens) const {
  std::string text;
  bool joined = true;
  Casing region = Casing::kNone;
  bool capitalize = false;
  for (const std::string& token : tokens) {
    if (token.empty()) continue;
    const CaseMark mark = settings_.case_markup ? onmttok::read_case_mark(token) : CaseMark::kNone;
    if (mark != CaseMark::kNone) {
      capitalize = mark == CaseMark::kCapitalize;
      if (!capitalize) region = mark == CaseMark::kBeginUpper ? Casing::kUpper : Casing::kNone;
      continue;
    }
    const Word word = read_annotated(token);
    if (!joined && !word.joins_left) text += ' ';
    text += word.is_placeholder()
                ? word.text
                : unescape(restore_casing(word.text, capitalize ? Casing::kCapitalized : region));
    joined = word.joins_right;
    capitalize = capitalize && word.text.empty();
  }
  return text;
}

}  // namespace onmt
