// Turns raw text into a model's token ids and back.
#include "onmt/text/codec.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/text/utf8.h"
#include "text/codec/codec_state.h"
#include "text/codec/imported_tokenizers.h"
#include "text/subword/spm_spec.h"

namespace onmt {
namespace {

CodecContents checked(CodecContents contents) {
  const SpecialIds& ids = contents.ids;
  const auto check = [&](Side side, TokenId id, TokenId lowest) {
    if (id < lowest || id >= contents.vocabularies[side].size()) {
      throw UserError("the model's special tokens are not all in its vocabulary");
    }
  };
  for (const Side side : kSides) {
    check(side, ids.unknown[side], 0);
    check(side, ids.padding[side], kNoToken);
  }
  for (const TokenId id : {ids.source_start, ids.source_end}) check(Side::kSource, id, kNoToken);
  const bool decodes = contents.kind == CodecKind::kOpenNmt || contents.kind == CodecKind::kMarian;
  for (const TokenId id : {ids.decoder_start, ids.target_end}) {
    check(Side::kTarget, id, decodes ? 0 : kNoToken);
  }
  for (const TokenId id : ids.never_emit) check(Side::kTarget, id, 0);
  return contents;
}

CorpusTransforms without_suffix(CorpusTransforms corpus) {
  std::erase(corpus.names, "suffix");
  return corpus;
}

// Whatever any common tool takes for the end of a line or of a string.
bool breaks_line(char32_t character) {
  return character == 0 || (character >= '\n' && character <= '\r') ||
         (character >= 0x1C && character <= 0x1E) || character == 0x85 || character == 0x2028 ||
         character == 0x2029;
}

std::string as_one_line(std::string_view text) {
  std::string line;
  while (!text.empty()) {
    const char32_t character = pop_character(text);
    append_utf8(line, breaks_line(character) ? U' ' : character);
  }
  return line;
}

class PipelineEncoder final : public PairEncoder {
 public:
  using LookUp = std::function<void(Side, const Tokens&, TokenIds&)>;

  PipelineEncoder(Pipeline pipeline, LookUp look_up)
      : pipeline_(std::move(pipeline)), look_up_(std::move(look_up)) {}

  Drop encode(std::string_view source, std::string_view target, Random* random,
              Sided<TokenIds>& ids) const override {
    constexpr std::size_t kUsualTokens = 32;
    Sided<Tokens> tokens;
    for (const Side side : kSides) tokens[side].reserve(kUsualTokens);
    const Drop drop = pipeline_.apply(source, target, random, tokens);
    for (const Side side : kSides) look_up_(side, tokens[side], ids[side]);
    return drop;
  }

  bool deterministic() const override { return pipeline_.deterministic(); }

 private:
  Pipeline pipeline_;
  LookUp look_up_;
};

}  // namespace

TextCodec::State::State(CodecContents given)
    : contents(checked(std::move(given))),
      segmenters(std::make_unique<Segmenters>(contents.recipe, make_imported_tokenizer(contents))),
      pipeline(pipeline_for(contents.recipe.options.transforms)),
      pipeline_without_suffix(pipeline_for(without_suffix(contents.recipe.options.transforms))) {}

Pipeline TextCodec::State::pipeline_for(const CorpusTransforms& corpus) const {
  return {*segmenters, corpus, contents.vocabularies};
}

void TextCodec::State::look_up(Side side, const Tokens& tokens, TokenIds& ids) const {
  const SpecialIds& special = contents.ids;
  const bool is_source = side == Side::kSource;
  ids.clear();
  ids.reserve(tokens.size() + 2);
  if (is_source && special.source_start != kNoToken) ids.push_back(special.source_start);
  for (const std::string& token : tokens) {
    const TokenId id = contents.vocabularies[side].find(token);
    ids.push_back(id == kNoToken ? special.unknown[side] : id);
  }
  if (is_source && special.source_end != kNoToken) ids.push_back(special.source_end);
}

TextCodec TextCodec::from_hugging_face(const std::string& folder) {
  return TextCodec(std::make_shared<State>(read_hugging_face_tokenizer(folder)));
}

TextCodec TextCodec::overridden(const OptionValues& given) const {
  if (given.empty()) return *this;
  CodecContents contents = state_->contents;
  TextOptions& options = contents.recipe.options;
  for (const Side side : kSides) options.subwords[side].model = options.subwords[side].vocab = "";
  OptionTable table;
  options.declare(table);
  for (const auto& [name, words] : given) table.set(name, words);
  TextRecipe loaded = TextRecipe::load(options);
  warn_of_idle_options(options, {&options.transforms, 1},
                       kind() != CodecKind::kOpenNmt || recipe().implicit_sentencepiece);
  for (const Side side : kSides) {
    SubwordFiles& files = contents.recipe.files[side];
    const std::string model = side_option(side, "subword_model");
    if (given.contains(model) && kind() != CodecKind::kOpenNmt) {
      throw UserError("-" + model + " cannot be used: the model has a tokeniser of its own");
    }
    if (given.contains(model)) files.model = std::move(loaded.files[side].model);
    if (given.contains(side_option(side, "subword_vocab"))) {
      files.vocab = std::move(loaded.files[side].vocab);
    }
  }
  return TextCodec(std::make_shared<State>(std::move(contents)));
}

TextCodec TextCodec::with_transforms(const CorpusTransforms& corpus) const {
  if (corpus == recipe().options.transforms) return *this;
  CodecContents contents = state_->contents;
  contents.recipe.options.transforms = corpus;
  return TextCodec(std::make_shared<State>(std::move(contents)));
}

TokenIds TextCodec::encode(Side side, std::string_view line) const {
  TokenIds ids;
  state_->look_up(side, state_->pipeline.apply(side, line), ids);
  return ids;
}

EncodedLine TextCodec::encode_with_tokens(Side side, std::string_view line) const {
  EncodedLine encoded{{}, state_->pipeline.apply(side, line)};
  state_->look_up(side, encoded.tokens, encoded.ids);
  if (side == Side::kSource && special_ids().source_start != kNoToken) {
    encoded.tokens.insert(encoded.tokens.begin(), vocabulary(side).token(encoded.ids.front()));
  }
  if (side == Side::kSource && special_ids().source_end != kNoToken) {
    encoded.tokens.push_back(vocabulary(side).token(encoded.ids.back()));
  }
  return encoded;
}

TokenIds TextCodec::encode_target_prefix(std::string_view line) const {
  TokenIds ids;
  state_->look_up(Side::kTarget, state_->pipeline_without_suffix.apply(Side::kTarget, line), ids);
  return ids;
}

void TextCodec::truncate_source(TokenIds& ids, std::size_t max_ids) const {
  if (ids.size() <= max_ids) return;
  ids.resize(max_ids);
  if (!ids.empty() && special_ids().source_end != kNoToken) ids.back() = special_ids().source_end;
}

std::string TextCodec::decode(std::span<const TokenId> ids) const {
  Tokens tokens;
  tokens.reserve(ids.size());
  for (const TokenId id : ids) tokens.push_back(vocabulary(Side::kTarget).token(id));
  return decode_tokens(std::move(tokens));
}

std::string TextCodec::decode_tokens(Tokens tokens) const {
  return as_one_line(state_->pipeline.restore(std::move(tokens)));
}

std::unique_ptr<PairEncoder> TextCodec::pair_encoder(const CorpusTransforms& corpus) const {
  return std::make_unique<PipelineEncoder>(state_->pipeline_for(corpus),
                                           std::bind_front(&State::look_up, state_));
}

CodecKind TextCodec::kind() const {
  return state_->contents.kind;
}

const Vocabulary& TextCodec::vocabulary(Side side) const {
  return state_->contents.vocabularies[side];
}

bool TextCodec::shares_vocabulary() const {
  return vocabulary(Side::kSource) == vocabulary(Side::kTarget);
}

const SpecialIds& TextCodec::special_ids() const {
  return state_->contents.ids;
}

const TextRecipe& TextCodec::recipe() const {
  return state_->contents.recipe;
}

std::string_view TextCodec::sentencepiece_model(Side side) const {
  const std::string_view model = recipe().subword_model(side);
  return SpmSpec().parse(model) ? model : std::string_view();
}

}  // namespace onmt
