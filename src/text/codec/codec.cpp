// Turns raw text into a model's token ids and back.
#include "onmt/text/codec.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/text/resize.h"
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
  const bool decodes =
      contents.kind != CodecKind::kWordPiece && contents.kind != CodecKind::kUnigram;
  for (const TokenId id : {ids.decoder_start, ids.target_end}) {
    check(Side::kTarget, id, decodes ? 0 : kNoToken);
  }
  for (const TokenId id : ids.never_emit) check(Side::kTarget, id, 0);
  for (const Side side : kSides) {
    if (contents.languages.codes[side].size() != contents.languages.names[side].size()) {
      throw UserError("the model's list of languages is damaged");
    }
  }
  return contents;
}

TokenIds reserved_ids(const CodecContents& contents, Side side) {
  const Vocabulary& vocabulary = contents.vocabularies[side];
  TokenIds ids = {contents.ids.padding[side], vocabulary.find(kStartToken),
                  vocabulary.find(kEndToken)};
  if (side == Side::kSource)
    ids.insert(ids.end(), {contents.ids.source_start, contents.ids.source_end});
  for (const std::string& token : contents.imported.special_tokens) {
    if (!contents.languages.prefix_of(token)) ids.push_back(vocabulary.find(token));
  }
  std::erase(ids, contents.ids.unknown[side]);
  std::ranges::sort(ids);
  return ids;
}

bool has_prefix(const CorpusTransforms& corpus, Side side) {
  return std::ranges::count(corpus.names, "prefix") > 0 && !is_blank(corpus.prefix[side]);
}

// A prefix takes the place of the marks on its side, and their languages are then only labels.
LanguageChoice languages_beside_prefixes(const Languages& languages,
                                         const CorpusTransforms& corpus) {
  const auto is_label = [&](Side side) { return is_replaced_by_prefix(languages, corpus, side); };
  Sided<std::string> asked;
  for (const Side side : kSides) asked[side] = is_label(side) ? "" : corpus.language[side];
  LanguageChoice choice = choose_languages(languages, asked);
  for (const Side side : kSides) {
    if (!is_label(side)) continue;
    choice.codes[side] = corpus.language[side];
    choice.marks[side] = choice.missing[side] = "";
  }
  return choice;
}

// For a model without language tags, -src_lang and -tgt_lang are only labels. A user who asks for
// another language may expect more.
void warn_of_changed_labels(const TextCodec& before, const TextCodec& after) {
  for (const Side side : kSides) {
    const std::string& trained = before.chosen_languages().codes[side];
    const std::string& asked = after.chosen_languages().codes[side];
    if (!before.languages().codes[side].empty() || trained.empty() || asked.empty() ||
        is_same_language(trained, asked)) {
      continue;
    }
    log::warning(fmt::format(
        "-{} {} is only a label: the model was trained for {}, and has no mark for other languages",
        side_option(side, "lang"), asked, trained));
  }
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

// Our own subword models do not know the language tags, so a typed one is set aside.
std::string_view text_to_cut(const CodecContents& contents, Side side, std::string_view line) {
  if (side != Side::kSource || contents.kind != CodecKind::kOpenNmt ||
      contents.languages.pattern.empty())
    return line;
  const auto typed = contents.languages.prefix_of(trim(line));
  return typed ? trim(line).substr(typed->text.size()) : line;
}

void require_chosen(const LanguageChoice& languages) {
  for (const Side side : kSides) {
    if (!languages.missing[side].empty()) throw UserError(languages.missing[side]);
  }
}

// The model's own prefix and suffix are lost when the user's -transforms leaves them out.
void warn_of_dropped_affixes(const CorpusTransforms& used, const OptionValues& given) {
  for (const auto& [transform, affix] :
       {std::pair{"prefix", used.prefix}, {"suffix", used.suffix}}) {
    if (!given.contains("transforms") || std::ranges::count(used.names, transform) > 0) continue;
    for (const Side side : kSides) {
      const std::string option = side_option(side, transform);
      if (affix[side].empty() || given.contains(option)) continue;
      log::warning("The model's -" + option + " has no effect unless -transforms lists " +
                   transform);
    }
  }
}

}  // namespace

bool is_replaced_by_prefix(const Languages& languages, const CorpusTransforms& corpus, Side side) {
  return has_prefix(corpus, languages.marks == LanguageMarks::kSourcePrefix ? Side::kSource : side);
}

TextCodec::State::State(CodecContents given, std::shared_ptr<Segmenters> loaded)
    : contents(checked(std::move(given))),
      segmenters(loaded ? std::move(loaded)
                        : std::make_shared<Segmenters>(contents.recipe,
                                                       make_imported_tokenizer(contents))),
      frame(frame_for(contents.recipe.options.transforms)),
      pipeline(*segmenters, frame.transforms, contents.vocabularies),
      pipeline_without_suffix(*segmenters, without_suffix(frame.transforms), contents.vocabularies),
      reserved{reserved_ids(contents, Side::kSource), reserved_ids(contents, Side::kTarget)} {}

Frame TextCodec::State::frame_for(const CorpusTransforms& corpus) const {
  // T5's prefix is running text. Other models' marks and prefixes are lists of tokens.
  const auto tokens_of = [&](Side side, const std::string& text) {
    if (contents.kind != CodecKind::kSentencePiece) return split_on_spaces(text);
    Tokens tokens;
    segmenters->builtin()->segment(side, text, nullptr, tokens);
    return tokens;
  };
  Frame made{corpus, languages_beside_prefixes(contents.languages, corpus)};
  const auto add_id = [&](Tokens& tokens, TokenId id) {
    if (id != kNoToken) tokens.push_back(contents.vocabularies.source.token(id));
  };
  add_id(made.before.source, contents.ids.source_start);
  add_id(made.after.source, contents.ids.source_end);
  for (const Side side : kSides) {
    for (std::string* affix : {&made.transforms.prefix[side], &made.transforms.suffix[side]}) {
      *affix = join(tokens_of(side, *affix), " ");
    }
    const bool at_end =
        side == Side::kSource && contents.languages.marks == LanguageMarks::kTokenAtEnd;
    std::ranges::move(tokens_of(side, made.languages.marks[side]),
                      std::back_inserter(at_end ? made.after[side] : made.before[side]));
  }
  made.has_source_prefix =
      has_prefix(corpus, Side::kSource) || !made.languages.marks.source.empty();
  return made;
}

void TextCodec::State::frame_and_look_up(const Frame& around, Side side, std::string_view line,
                                         Tokens& tokens, TokenIds& ids) const {
  if (!around.languages.missing[side].empty()) throw UserError(around.languages.missing[side]);
  const Tokens& before = around.before[side];
  const bool may_be_typed = side == Side::kSource && !contents.languages.pattern.empty();
  const auto typed = may_be_typed ? contents.languages.prefix_of(trim(line)) : std::nullopt;
  if (!typed) {
    tokens.insert(tokens.begin(), before.begin(), before.end());
  } else if (contents.kind == CodecKind::kOpenNmt) {
    tokens.emplace(tokens.begin(), typed->text);
  }
  tokens.insert(tokens.end(), around.after[side].begin(), around.after[side].end());

  ids.clear();
  ids.reserve(tokens.size());
  for (const std::string& token : tokens) {
    const TokenId id = contents.vocabularies[side].find(token);
    ids.push_back(id == kNoToken ? contents.ids.unknown[side] : id);
  }
}

class TextCodec::State::Encoder final : public PairEncoder {
 public:
  Encoder(std::shared_ptr<const State> state, Frame frame)
      : state_(std::move(state)),
        frame_(std::move(frame)),
        pipeline_(*state_->segmenters, frame_.transforms, state_->contents.vocabularies) {}

  Drop encode(std::string_view source, std::string_view target, Random* random,
              Sided<TokenIds>& ids) const override {
    constexpr std::size_t kUsualTokens = 32;
    Sided<Tokens> tokens;
    for (const Side side : kSides) tokens[side].reserve(kUsualTokens);
    const Drop drop = pipeline_.apply(text_to_cut(state_->contents, Side::kSource, source), target,
                                      random, tokens);
    state_->frame_and_look_up(frame_, Side::kSource, source, tokens.source, ids.source);
    state_->frame_and_look_up(frame_, Side::kTarget, target, tokens.target, ids.target);
    return drop;
  }

  bool deterministic() const override { return pipeline_.deterministic(); }

 private:
  std::shared_ptr<const State> state_;
  Frame frame_;
  Pipeline pipeline_;
};

TextCodec TextCodec::from_contents(CodecContents contents) {
  return TextCodec(std::make_shared<State>(std::move(contents)));
}

const CodecContents& TextCodec::contents() const {
  return state_->contents;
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
  warn_of_dropped_affixes(options.transforms, given);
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
  // Loading NLLB's SentencePiece model again would take as long as translating a sentence.
  const bool only_languages = std::ranges::all_of(
      given, [](const auto& option) { return option.first.ends_with("_lang"); });
  TextCodec changed =
      only_languages ? with_transforms(options.transforms) : from_contents(std::move(contents));
  warn_of_changed_labels(*this, changed);
  return changed;
}

TextCodec TextCodec::with_transforms(const CorpusTransforms& corpus) const {
  if (corpus == recipe().options.transforms) return *this;
  CodecContents contents = state_->contents;
  contents.recipe.options.transforms = corpus;
  return TextCodec(std::make_shared<State>(std::move(contents), state_->segmenters));
}

TextCodec TextCodec::with_languages(const Sided<std::string>& codes) const {
  CorpusTransforms corpus = recipe().options.transforms;
  for (const Side side : kSides) {
    if (!codes[side].empty()) corpus.language[side] = codes[side];
  }
  return with_transforms(corpus);
}

const Languages& TextCodec::languages() const {
  return state_->contents.languages;
}

const LanguageChoice& TextCodec::chosen_languages() const {
  return state_->frame.languages;
}

void TextCodec::require_languages() const {
  require_chosen(chosen_languages());
}

TokenIds TextCodec::target_start() const {
  Tokens tokens;
  TokenIds ids;
  state_->frame_and_look_up(state_->frame, Side::kTarget, "", tokens, ids);
  return ids;
}

std::string_view TextCodec::typed_prefix(std::string_view line) const {
  // The first release stored no languages with a Marian model.
  static const Languages kMarianTags{.pattern = std::string(kMarianTagPattern)};
  const auto prefix = (kind() == CodecKind::kMarian ? kMarianTags : languages()).prefix_of(line);
  return prefix ? prefix->text : std::string_view();
}

TokenIds TextCodec::encode(Side side, std::string_view line) const {
  return encode_with_tokens(side, line).ids;
}

EncodedLine TextCodec::encode_with_tokens(Side side, std::string_view line) const {
  EncodedLine encoded{{}, state_->pipeline.apply(side, text_to_cut(contents(), side, line))};
  state_->frame_and_look_up(state_->frame, side, line, encoded.tokens, encoded.ids);
  return encoded;
}

TokenIds TextCodec::encode_target_prefix(std::string_view line) const {
  Tokens tokens = state_->pipeline_without_suffix.apply(Side::kTarget, line);
  TokenIds ids;
  state_->frame_and_look_up(state_->frame, Side::kTarget, line, tokens, ids);
  return ids;
}

void TextCodec::truncate_source(TokenIds& ids, std::size_t max_ids) const {
  if (ids.size() <= max_ids) return;
  const auto kept_end =
      static_cast<std::ptrdiff_t>(std::min(state_->frame.after.source.size(), max_ids));
  ids.erase(ids.begin() + static_cast<std::ptrdiff_t>(max_ids) - kept_end, ids.end() - kept_end);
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
  Frame frame = state_->frame_for(corpus);
  require_chosen(frame.languages);
  return std::make_unique<State::Encoder>(state_, std::move(frame));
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
