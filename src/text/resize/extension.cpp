// Adds tokens, languages, characters and pieces to a codec.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/resize/new_languages.h"
#include "text/resize/new_pieces.h"
#include "text/resize/rebuild.h"

namespace onmt {
namespace {

// The noise on a new token's row. One that old tokens spell starts near the mean of their rows.
// Others need more noise to be told apart, since an embedding may be far larger than the
// optimiser's steps, as in T5.
constexpr float kSimilarSpellingNoise = 0.25F;
constexpr float kUnknownSpellingNoise = 0.5F;

// By longest match; empty if some character is missing.
Tokens spelling_in(const Vocabulary& vocabulary, std::string_view text) {
  constexpr std::size_t kLongestPiece = 64;
  Tokens tokens;
  while (!text.empty()) {
    std::size_t length = std::min(text.size(), kLongestPiece);
    while (length > 0 && vocabulary.find(text.substr(0, length)) == kNoToken) --length;
    if (length == 0) return {};
    tokens.emplace_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return tokens;
}

FirstValue first_value_by_spelling(const Vocabulary& old, const std::string& token) {
  if (Tokens exact = spelling_in(old, token); !exact.empty()) return {std::move(exact)};
  const std::string plain = strip_accents(token);
  for (const std::string& similar : {plain, to_lower(plain)}) {
    Tokens like = spelling_in(old, similar);
    // Stripping may leave nothing but the space mark.
    if (!like.empty() && similar != kSpaceMark) return {std::move(like), kSimilarSpellingNoise};
  }
  return {{}, kUnknownSpellingNoise};
}

void add_once(Tokens& tokens, const std::string& token) {
  if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
}

class Extension {
 public:
  Extension(const TextCodec& codec, const ExtensionOptions& options)
      : codec_(codec),
        options_(options),
        contents_(codec.contents()),
        models_(sentencepiece_models(contents_)),
        new_pieces_(models_.size()) {}

  void add_marks(std::span<const CorpusSample> corpora, bool may_tag) {
    for (const auto& [tag, first] : add_languages(contents_, corpora, options_, may_tag)) {
      add_mark(Side::kSource, tag);
      first_values_[tag] = first;
      if (contents_.languages.marks == LanguageMarks::kSourcePrefix) source_tags_.push_back(tag);
    }
    for (const CorpusSample& corpus : corpora) {
      const CorpusTransforms& own = corpus.transforms;
      for (const auto& [name, affix] : {std::pair("prefix", own.prefix), {"suffix", own.suffix}}) {
        if (std::ranges::count(own.names, name) == 0) continue;
        for (const Side side : kSides) {
          for (const std::string& token : affix_tokens(codec_, affix[side])) add_mark(side, token);
        }
      }
      if (!contents_.source_prefixes.empty() && !is_blank(own.prefix.source)) {
        add_once(contents_.source_prefixes, std::string(trim(own.prefix.source)));
      }
    }
  }

  // Text that holds it is never cut inside it, and translations print it.
  void add_whole_token(const std::string& token) {
    if (split_words(token).size() != 1 || trim(token) != token ||
        token.find(kSpaceMark) != std::string::npos ||
        find_invalid_utf8(token) != std::string::npos) {
      throw UserError(
          fmt::format("-add_tokens '{:.60}': a token is valid UTF-8 with no space", token));
    }
    for (const Side side : kSides) add_once(whole_[side], token);
    ImportedSettings& imported = contents_.imported;
    if (contents_.kind == CodecKind::kOpenNmt) {
      for (SideModel& model : models_) define_piece(model.spec, token);
    } else if (std::ranges::count(imported.whole_tokens, token) == 0) {
      imported.whole_tokens.push_back(token);
      if (ids_follow_pieces()) imported.spaced_tokens.push_back(token);
    }
  }

  void learn(std::span<const CorpusSample> corpora) {
    const TextCodec marked = assemble();
    std::vector<PieceLearner> learners;
    for (const SideModel& model : models_) learners.emplace_back(model.spec, options_);
    Sided<TokenCounter> unlisted;
    for (const CorpusSample& corpus : corpora) {
      const TextCodec own = marked.with_transforms(corpus.transforms);
      for (const Side side : kSides) {
        PieceLearner* learner = learners.empty()        ? nullptr
                                : side == Side::kSource ? &learners.front()
                                                        : &learners.back();
        for (const std::string& line : corpus.lines[side]) {
          scan(own, side, line, learner, unlisted[side]);
        }
      }
    }
    const Vocabulary whole(contents_.imported.whole_tokens);
    for (std::size_t i = 0; i < learners.size(); ++i) {
      new_pieces_[i] = learners[i].learn();
      std::erase_if(new_pieces_[i],
                    [&](const auto& piece) { return whole.find(piece.text) != kNoToken; });
      for (const Side side : models_[i].sides) {
        for (const SpmSpec::Piece& piece : new_pieces_[i]) ordinary_[side].push_back(piece.text);
      }
    }
    for (const Side side : kSides) {
      std::vector<TokenCount> counts = unlisted[side].sorted();
      if (options_.new_pieces >= 0 && std::ssize(counts) > options_.new_pieces) {
        counts.resize(options_.new_pieces);
      }
      for (TokenCount& count : counts) ordinary_[side].push_back(std::move(count.token));
    }
  }

  ExtendedCodec finish() {
    ExtendedCodec extended{assemble(), first_values_};
    for (const Side side : kSides) {
      const Vocabulary& old = codec_.vocabulary(side);
      for (const std::string& token : extended.codec.vocabulary(side).tokens()) {
        if (old.find(token) != kNoToken || extended.new_tokens.contains(token)) continue;
        extended.new_tokens[token] = first_value_by_spelling(old, token);
      }
    }
    for (const std::string& token : options_.add_tokens) {
      const Tokens cut = extended.codec.with_languages(any_languages(extended.codec))
                             .encode_with_tokens(Side::kSource, token)
                             .tokens;
      if (std::ranges::count(cut, token) > 0) continue;
      log::warning(fmt::format(
          "-add_tokens '{}' is in the vocabulary, but the model's transforms cut it apart", token));
    }
    return extended;
  }

 private:
  // Whether a token's id is its place in the SentencePiece model, or follows all of those.
  bool ids_follow_pieces() const {
    return contents_.kind == CodecKind::kSentencePiece &&
           language_tokens_of(contents_.languages) != LanguageTokens::kM2m;
  }

  // A token of a language or an affix. Only the tokenisers that cut those need to know of it.
  void add_mark(Side side, const std::string& token) {
    if (contents_.vocabularies[side].find(token) != kNoToken) return;
    add_once(whole_[side], token);
    if (contents_.kind != CodecKind::kSentencePiece) return;
    add_once(contents_.imported.whole_tokens, token);
    add_once(contents_.imported.special_tokens, token);
  }

  static void define_piece(SpmSpec& spec, const std::string& token) {
    const auto known = std::ranges::find(spec.pieces, token, &SpmSpec::Piece::text);
    if (known == spec.pieces.end()) {
      spec.pieces.push_back({token, 0, SpmSpec::Type::kUserDefined});
    } else if (known->type == SpmSpec::Type::kNormal) {
      known->type = SpmSpec::Type::kUserDefined;
    }
  }

  // What the subword model cannot spell goes to `learner`, and other missing tokens to `unlisted`.
  static void scan(const TextCodec& codec, Side side, const std::string& line,
                   PieceLearner* learner, TokenCounter& unlisted) {
    const EncodedLine encoded = codec.encode_with_tokens(side, line);
    std::vector<bool> unknown;
    for (const std::string& token : encoded.tokens) {
      unknown.push_back(codec.vocabulary(side).find(token) == kNoToken);
      if (unknown.back() && (learner == nullptr || learner->has_piece(token)))
        unlisted.add({&token, 1});
    }
    if (learner != nullptr) learner->add_line(encoded.tokens, unknown);
  }

  // The tokens of `added` that the side lacks, each once.
  Tokens missing(const Sided<Tokens>& added, Side side, std::set<std::string>& seen) const {
    Tokens tokens;
    for (const Side from : kSides) {
      if (from != side && !codec_.shares_vocabulary()) continue;
      for (const std::string& token : added[from]) {
        if (codec_.vocabulary(side).find(token) == kNoToken && seen.insert(token).second) {
          tokens.push_back(token);
        }
      }
    }
    return tokens;
  }

  // `transformers` counts the ids of M2M-100's and mBART-50's languages from the last piece.
  bool languages_must_follow_pieces() const {
    const LanguageTokens style = language_tokens_of(contents_.languages);
    return style == LanguageTokens::kM2m || style == LanguageTokens::kMbart;
  }

  Tokens without_spare_rows(Side side) const {
    Tokens tokens = codec_.vocabulary(side).tokens();
    while (is_filler_token(tokens.back())) tokens.pop_back();
    return tokens;
  }

  Tokens extended_tokens(Side side) const {
    const Vocabulary& old = codec_.vocabulary(side);
    Tokens tokens = without_spare_rows(side);
    std::set<std::string> seen;
    const Tokens whole = missing(whole_, side, seen);
    const Tokens ordinary = missing(ordinary_, side, seen);
    const auto place = languages_must_follow_pieces()
                           ? tokens.begin() + old.find(contents_.languages.names.source.at(0))
                           : tokens.end();
    tokens.insert(place, ordinary.begin(), ordinary.end());
    tokens.insert(tokens.end(), whole.begin(), whole.end());
    while (std::ssize(tokens) < old.size()) tokens.push_back(filler_token(tokens.size()));
    return tokens;
  }

  // The tokens that followed the pieces keep their ids, as pieces that are never produced.
  void reserve_ids(SpmSpec& spec) const {
    const Tokens tokens = without_spare_rows(Side::kSource);
    const float score = spec.lowest_score();
    const TokenId last = codec_.vocabulary(Side::kSource).find(spec.pieces.back().text);
    for (std::size_t id = last + 1; last != kNoToken && id < tokens.size(); ++id) {
      spec.pieces.push_back({tokens[id], score, SpmSpec::Type::kUnused});
    }
  }

  TextCodec assemble() const {
    CodecContents contents = contents_;
    for (std::size_t i = 0; i < models_.size(); ++i) {
      const bool defines = contents.kind == CodecKind::kOpenNmt && !options_.add_tokens.empty();
      if (new_pieces_[i].empty() && !defines) continue;
      SideModel model = models_[i];
      if (ids_follow_pieces() && !languages_must_follow_pieces()) reserve_ids(model.spec);
      std::ranges::copy(new_pieces_[i], std::back_inserter(model.spec.pieces));
      store_pieces(contents, model);
    }
    replace_vocabularies(contents,
                         {extended_tokens(Side::kSource), extended_tokens(Side::kTarget)});
    for (const std::string& tag : source_tags_) {
      const TokenId id = contents.vocabularies.target.find(tag);
      if (id != kNoToken && contents.kind == CodecKind::kOpenNmt)
        contents.ids.never_emit.push_back(id);
    }
    // The stored choice may be a label that the new lists lack.
    Sided<std::string>& chosen = contents.recipe.options.transforms.language;
    for (const Side side : kSides) {
      if (is_new_language(contents.languages, side, chosen[side])) chosen[side] = "";
    }
    return TextCodec::from_contents(std::move(contents));
  }

  const TextCodec& codec_;
  const ExtensionOptions& options_;
  CodecContents contents_;  // with the old vocabularies and subword models
  std::vector<SideModel> models_;
  std::vector<std::vector<SpmSpec::Piece>> new_pieces_;  // for each model
  Sided<Tokens> whole_, ordinary_;                       // to be added, unless they are there
  Tokens source_tags_;
  FirstValues first_values_;
};

}  // namespace

void ExtensionOptions::declare(OptionTable& table) {
  table.group("Adding to a vocabulary", OptionClass::kModel);
  table
      .add("add_tokens", &add_tokens, "Tokens to add to the vocabulary, which are never cut apart.")
      .keep_commas();
  table
      .add("new_pieces", &new_pieces,
           "Most pieces that -update_vocab learns, besides single characters; -1 chooses by the "
           "amount of text.")
      .range(-1, 1 << 20);
  table.add_enum("new_pieces_from", &new_pieces_from, {"unknown", "all"},
                 "unknown learns only pieces with a character that the model lacked, so other text "
                 "is cut as before; all also joins known pieces.");
  table.add("new_lang_like", &new_lang_like,
            "A related language of the model's, whose token a new language's begins as.");
}

Tokens affix_tokens(const TextCodec& codec, const std::string& affix) {
  Tokens tokens;
  for (const std::string_view word : split_words(affix)) {
    const bool is_tag =
        word.size() > 2 && (word.find('_') != std::string_view::npos ||
                            std::string_view("<>[{").find(word[0]) != std::string_view::npos ||
                            word.starts_with("｟"));
    if (is_tag || codec.kind() != CodecKind::kSentencePiece) tokens.emplace_back(word);
  }
  return tokens;
}

ExtendedCodec extend_codec(const TextCodec& codec, std::span<const CorpusSample> corpora,
                           const ExtensionOptions& options, bool may_tag) {
  Extension extension(codec, options);
  for (const std::string& token : options.add_tokens) extension.add_whole_token(token);
  if (!corpora.empty()) {
    extension.add_marks(corpora, may_tag);
    extension.learn(corpora);
  }
  return extension.finish();
}

}  // namespace onmt
