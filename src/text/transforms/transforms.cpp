// Runs a list of transforms from raw lines to tokens.
#include "onmt/text/transforms.h"

#include <algorithm>
#include <array>

#include "onmt/base/error.h"
#include "onmt/base/files.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/utf8.h"
#include "text/subword/spm_spec.h"
#include "text/transforms/segmenters.h"
#include "text/transforms/transform.h"

namespace onmt {
namespace {

constexpr std::size_t kMaxSubwordModelBytes = std::size_t{1} << 27;

// BPE codes are text, and so are decoded as any text file is.
std::string read_subword_model(const std::string& path) {
  std::string bytes = read_file(path, kMaxSubwordModelBytes);
  if (bytes.empty()) throw UserError(path + " is empty");
  if (SpmSpec().parse(bytes)) return bytes;
  if (bytes.starts_with("\n\x0E\n\x05<unk>")) {
    throw UserError(path + " is a damaged SentencePiece model; copy it again");
  }
  return read_text_file(path, kMaxSubwordModelBytes);
}

}  // namespace

const char* describe(Drop drop) {
  // In the order of Drop.
  constexpr std::array kReasons = {"kept",
                                   "empty source",
                                   "empty target",
                                   "source longer than -src_seq_length",
                                   "target longer than -tgt_seq_length",
                                   "copy of the source",
                                   "bad length ratio",
                                   "wrong script",
                                   "tokens outside -avg_tok_min and -avg_tok_max",
                                   "repeated characters or words"};
  return kReasons.at(static_cast<int>(drop));
}

TextRecipe TextRecipe::load(const TextOptions& options, bool share_vocab) {
  check_transform_names(options.transforms.names, "-transforms");
  TextRecipe recipe{options};
  for (const Side side : kSides) {
    const SubwordOptions& paths = options.subwords[side];
    const char* reading = "subword_model";
    try {
      if (!paths.model.empty()) recipe.files[side].model = read_subword_model(paths.model);
      reading = "subword_vocab";
      if (!paths.vocab.empty()) recipe.files[side].vocab = read_text_file(paths.vocab);
    } catch (const UserError& error) {
      throw UserError("-" + side_option(side, reading) + ": " + error.what());
    }
  }
  if (share_vocab) recipe.share_tokenizer();
  return recipe;
}

void TextRecipe::share_tokenizer() {
  const SubwordOptions unset;
  auto& [source, target] = options.subwords;
  if (target.type == unset.type) target.type = source.type;
  if (target.onmttok_kwargs == unset.onmttok_kwargs) target.onmttok_kwargs = source.onmttok_kwargs;
}

UnicodeForm TextRecipe::source_form() const {
  if (options.source_form != UnicodeForm::kAuto) return options.source_form;
  return composes_source ? UnicodeForm::kNfc : UnicodeForm::kKeep;
}

const std::string& TextRecipe::subword_model(Side side) const {
  return files[side].model.empty() ? files.source.model : files[side].model;
}

Pipeline::Pipeline(const TextRecipe& recipe, const CorpusTransforms& corpus) {
  Segmenters segmenters(recipe);
  *this = Pipeline(segmenters, corpus, {});
}

Pipeline::Pipeline(Segmenters& shared, const CorpusTransforms& corpus,
                   const Sided<Vocabulary>& vocabularies)
    : source_form_(shared.recipe().source_form()) {
  check_transform_names(corpus.names, "-transforms");
  for (const std::string& name : corpus.names) {
    steps_.push_back(is_segmenter_name(name) ? shared.get(name)
                                             : make_token_transform(name, shared.recipe().options,
                                                                    corpus, vocabularies));
  }
  if (shared.builtin() && std::ranges::none_of(corpus.names, is_segmenter_name)) {
    // These work on running text; the other transforms work on the model's tokens.
    std::ptrdiff_t place = 0;
    for (const char* name : {"uppercase", "normalize", "clean"}) {
      const auto found = std::ranges::find(corpus.names, name);
      if (found != corpus.names.end()) place = std::max(place, found - corpus.names.begin() + 1);
    }
    steps_.insert(steps_.begin() + place, shared.builtin());
  }
}

void Pipeline::start(Side side, std::string_view line, Tokens& tokens) const {
  std::string text =
      in_unicode_form(trim(line), side == Side::kSource ? source_form_ : UnicodeForm::kKeep);
  if (!steps_.empty() && steps_.front()->joins_tokens()) {
    tokens.resize(1);
    tokens.front() = std::move(text);
  } else {
    tokens = split_on_spaces(text);
  }
}

Drop Pipeline::apply(std::string_view source, std::string_view target, Random* random,
                     Sided<Tokens>& tokens) const {
  start(Side::kSource, source, tokens.source);
  start(Side::kTarget, target, tokens.target);
  Drop drop = Drop::kNone;
  for (const TransformPtr& step : steps_) {
    const Drop verdict = step->apply_to_pair(tokens, random);
    if (drop == Drop::kNone) drop = verdict;
  }
  if (tokens.source.empty() || is_blank(source)) return Drop::kEmptySource;
  if (drop != Drop::kNone) return drop;
  return tokens.target.empty() || is_blank(target) ? Drop::kEmptyTarget : Drop::kNone;
}

Tokens Pipeline::apply(Side side, std::string_view line) const {
  Tokens tokens;
  start(side, line, tokens);
  for (const TransformPtr& step : steps_) step->apply(side, tokens, nullptr);
  return tokens;
}

std::string Pipeline::restore(Tokens tokens) const {
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) (*step)->restore(tokens);
  return join(tokens, " ");
}

bool Pipeline::deterministic() const {
  return std::ranges::all_of(steps_, &Transform::deterministic);
}

Tokens Pipeline::specials(Side side) const {
  Tokens specials;
  for (const TransformPtr& step : steps_) {
    std::ranges::move(step->specials(side), std::back_inserter(specials));
  }
  return specials;
}

}  // namespace onmt
