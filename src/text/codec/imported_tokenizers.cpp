// The tokenisers of Hugging Face models.
#include "text/codec/imported_tokenizers.h"

#include <algorithm>
#include <array>
#include <utility>

#include "onmt/text/utf8.h"
#include "text/subword/spm_spec.h"
#include "text/transforms/segmenters.h"

namespace onmt {
namespace {

// `transformers` undoes an English tokeniser's spacing where a model's settings ask for it.
std::string with_spaces_cleaned_up(std::string text) {
  for (const std::string_view joined : {".", "?", "!", ","}) {
    text = replace_all(text, " " + std::string(joined), joined);
  }
  text = replace_all(text, " ' ", "'");
  for (const std::string_view joined : {"n't", "'m", "'s", "'ve", "'re"}) {
    text = replace_all(text, " " + std::string(joined), joined);
  }
  return text;
}

// Finds the whole tokens in raw text, longest first, and leaves the rest to `inner`.
class WholeTokenSegmenter final : public Segmenter {
 public:
  WholeTokenSegmenter(const CodecContents& contents, SegmenterPtr inner)
      : settings_(contents.imported), inner_(std::move(inner)), kind_(contents.kind) {
    std::erase(settings_.whole_tokens, "");
    std::ranges::sort(settings_.whole_tokens, std::greater<>(), &std::string::size);
    for (const std::string& token : settings_.whole_tokens)
      by_first_byte_[token[0] & 0xFF].push_back(token);
    whole_ = Vocabulary(settings_.whole_tokens);
    spaced_ = Vocabulary(settings_.spaced_tokens);
    Tokens unprinted = settings_.special_tokens;
    const SpecialIds& ids = contents.ids;
    for (const TokenId id : {ids.unknown.target, ids.padding.target, ids.target_end}) {
      if (id != kNoToken) unprinted.push_back(contents.vocabularies.target.token(id));
    }
    unprinted_ = Vocabulary(std::move(unprinted));
  }

  void segment(Side side, std::string_view text, Random* random, Tokens& tokens) const override {
    const std::string lowered = settings_.lowercase_input ? to_lower(text) : "";
    if (settings_.lowercase_input) text = lowered;
    for (std::size_t at = 0; at < text.size();) {
      const std::string* token = whole_token_at(text.substr(at));
      if (token == nullptr) {
        ++at;
        continue;
      }
      segment_between(side, text.substr(0, at), random, tokens);
      if (at > 0 && text[at - 1] == ' ' && spaced_.find(*token) != kNoToken)
        tokens.emplace_back(kSpaceMark);
      tokens.push_back(*token);
      text.remove_prefix(std::exchange(at, 0) + token->size());
    }
    segment_between(side, text, random, tokens);
  }

  std::string merge(const Tokens& tokens) const override {
    Tokens printed;
    for (const std::string& token : tokens) {
      if (unprinted_.find(token) != kNoToken || is_filler_token(token)) continue;
      const bool lost_space = whole_.find(token) != kNoToken && spaced_.find(token) == kNoToken;
      if (kind_ != CodecKind::kWordPiece && lost_space) printed.emplace_back(kSpaceMark);
      printed.push_back(token);
    }
    // SentencePiece leaves the marks in tokens that are not its own, such as the source model's.
    const std::string text(trim(replace_all(inner_->merge(printed), kSpaceMark, " ")));
    return settings_.clean_up_spaces ? with_spaces_cleaned_up(text) : text;
  }

  bool deterministic() const override { return inner_->deterministic(); }

 private:
  // The text between whole tokens. Marian takes a language tag at its start, such as >>deu<<, as
  // one token.
  void segment_between(Side side, std::string_view text, Random* random, Tokens& tokens) const {
    const bool tagged = kind_ == CodecKind::kMarian && text.starts_with(">>");
    if (const std::size_t close = tagged ? text.find("<<", 3) : text.npos; close != text.npos) {
      tokens.emplace_back(text.substr(0, close + 2));
      text.remove_prefix(close + 2);
    }
    inner_->segment(side, text, random, tokens);
  }

  const std::string* whole_token_at(std::string_view text) const {
    for (const std::string& token : by_first_byte_[text[0] & 0xFF]) {
      if (text.starts_with(token)) return &token;
    }
    return nullptr;
  }

  ImportedSettings settings_;
  SegmenterPtr inner_;
  CodecKind kind_;
  std::array<Tokens, 256> by_first_byte_;  // the whole tokens, longest first
  Vocabulary whole_, spaced_, unprinted_;
};

SegmenterPtr make_inner_tokenizer(const CodecContents& contents) {
  if (contents.kind == CodecKind::kWordPiece) return make_wordpiece_tokenizer(contents);
  if (contents.kind == CodecKind::kUnigram) return make_unigram_tokenizer(contents);
  return make_sentencepiece_segmenter(contents.recipe);
}

}  // namespace

SegmenterPtr make_imported_tokenizer(const CodecContents& contents) {
  if (contents.kind == CodecKind::kOpenNmt) return nullptr;
  return std::make_shared<WholeTokenSegmenter>(contents, make_inner_tokenizer(contents));
}

}  // namespace onmt
