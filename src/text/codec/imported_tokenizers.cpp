// The tokenisers of Hugging Face models.
#include "text/codec/imported_tokenizers.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "onmt/text/utf8.h"
#include "text/subword/spm_spec.h"
#include "text/transforms/segmenters.h"

namespace onmt {
namespace {

// Takes a leading language tag, such as >>deu<<, as one token.
class LanguageTagSegmenter final : public Segmenter {
 public:
  explicit LanguageTagSegmenter(SegmenterPtr inner) : inner_(std::move(inner)) {}

  void segment(Side side, std::string_view text, Random* random, Tokens& tokens) const override {
    const std::size_t close = text.starts_with(">>") ? text.find("<<", 3) : std::string_view::npos;
    if (close != std::string_view::npos) {
      tokens.emplace_back(text.substr(0, close + 2));
      text.remove_prefix(close + 2);
    }
    inner_->segment(side, text, random, tokens);
  }

  // The vocabulary also holds the source model's pieces, which the target model leaves as they are.
  std::string merge(const Tokens& tokens) const override {
    return std::string(trim(replace_all(inner_->merge(tokens), kSpaceMark, " ")));
  }

  bool deterministic() const override { return inner_->deterministic(); }

 private:
  SegmenterPtr inner_;
};

// Finds the whole tokens in raw text, longest first, and leaves the rest to `inner`.
class WholeTokenSegmenter final : public Segmenter {
 public:
  WholeTokenSegmenter(const CodecContents& contents, SegmenterPtr inner)
      : settings_(contents.imported), inner_(std::move(inner)) {
    std::erase(settings_.whole_tokens, "");
    std::ranges::sort(settings_.whole_tokens, std::greater<>(), &std::string::size);
    for (const std::string& token : settings_.whole_tokens) first_bytes_.set(token[0] & 0xFF);
    const SpecialIds& ids = contents.ids;
    for (const TokenId id : {ids.unknown.target, ids.padding.target, ids.target_end}) {
      if (id != kNoToken) unprinted_.push_back(contents.vocabularies.target.token(id));
    }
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
      inner_->segment(side, text.substr(0, at), random, tokens);
      tokens.push_back(*token);
      text.remove_prefix(std::exchange(at, 0) + token->size());
    }
    inner_->segment(side, text, random, tokens);
  }

  std::string merge(const Tokens& tokens) const override {
    Tokens printed = tokens;
    for (const std::string& token : unprinted_) std::erase(printed, token);
    return inner_->merge(printed);
  }

  bool deterministic() const override { return inner_->deterministic(); }

 private:
  const std::string* whole_token_at(std::string_view text) const {
    if (!first_bytes_[text[0] & 0xFF]) return nullptr;
    for (const std::string& token : settings_.whole_tokens) {
      if (text.starts_with(token)) return &token;
    }
    return nullptr;
  }

  ImportedSettings settings_;
  SegmenterPtr inner_;
  std::bitset<256> first_bytes_;
  Tokens unprinted_;
};

SegmenterPtr make_inner_tokenizer(const CodecContents& contents) {
  if (contents.kind == CodecKind::kWordPiece) return make_wordpiece_tokenizer(contents);
  if (contents.kind == CodecKind::kUnigram) return make_unigram_tokenizer(contents);
  return std::make_shared<LanguageTagSegmenter>(make_sentencepiece_segmenter(contents.recipe));
}

}  // namespace

SegmenterPtr make_imported_tokenizer(const CodecContents& contents) {
  if (contents.kind == CodecKind::kOpenNmt) return nullptr;
  return std::make_shared<WholeTokenSegmenter>(contents, make_inner_tokenizer(contents));
}

}  // namespace onmt
