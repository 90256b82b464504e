// Trims a codec to the pieces that some text needs.
#include <algorithm>
#include <set>

#include "onmt/base/error.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/resize.h"
#include "onmt/text/unicode.h"
#include "text/resize/rebuild.h"

namespace onmt {
namespace {

using TokenSet = std::set<std::string, std::less<>>;

void use_files(const TextCodec& codec, const Words& paths, UsedTokens& used) {
  for (const std::string& path : paths) {
    LineReader lines(path);
    bool has_text = false;
    for (std::string_view line; lines.next(line);) {
      has_text = has_text || !line.empty();
      for (const Side side : kSides) used.add(side, codec.encode(side, line));
    }
    if (!has_text) throw UserError("-trim_text: " + lines.name() + " is empty");
  }
}

// The tokens that have a role, and the pieces of every language's prefix.
TokenSet reserved_tokens(const TextCodec& codec) {
  const CodecContents& contents = codec.contents();
  TokenSet tokens(contents.imported.whole_tokens.begin(), contents.imported.whole_tokens.end());
  const auto keep = [&](Side side, const TokenIds& ids) {
    for (const TokenId id : ids) {
      if (id != kNoToken) tokens.insert(codec.vocabulary(side).token(id));
    }
  };
  const SpecialIds& ids = contents.ids;
  keep(Side::kSource, {ids.unknown.source, ids.padding.source, ids.source_start, ids.source_end});
  keep(Side::kTarget, {ids.unknown.target, ids.padding.target, ids.decoder_start, ids.target_end});
  for (const Side side : kSides) keep(side, codec.encode(side, ""));
  const Languages& languages = contents.languages;
  if (languages.marks != LanguageMarks::kSourcePrefix) return tokens;
  const Words& sources = languages.names.source;
  for (const std::string& source : languages.is_marked(Side::kSource) ? sources : Words{""}) {
    for (const std::string& target : languages.names.target) {
      keep(Side::kSource, codec.encode(Side::kSource, languages.prefix({source, target})));
    }
  }
  return tokens;
}

// BPE reaches a piece by merging the best pair of neighbours, again and again.
void keep_merge_steps(const SpmSpec& spec, const Vocabulary& pieces, std::string_view piece,
                      TokenSet& kept) {
  std::vector<std::string_view> parts;
  while (!piece.empty()) parts.push_back(pop_character_bytes(piece));
  while (parts.size() > 2) {
    TokenId best = kNoToken;
    std::size_t best_at = 0;
    for (std::size_t at = 0; at + 1 < parts.size(); ++at) {
      const TokenId id = pieces.find({parts[at].begin(), parts[at + 1].end()});
      if (id == kNoToken || (best != kNoToken && spec.pieces[id].score <= spec.pieces[best].score))
        continue;
      best = id;
      best_at = at;
    }
    if (best == kNoToken) return;
    kept.insert(pieces.token(best));
    parts[best_at] = {parts[best_at].begin(), parts[best_at + 1].end()};
    parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(best_at) + 1);
  }
}

TokenSet pieces_to_keep(const TextCodec& codec, const SideModel& model, const UsedTokens& used,
                        const TokenSet& reserved) {
  const Vocabulary pieces(model.spec.texts());
  TokenSet kept;
  for (const SpmSpec::Piece& piece : model.spec.pieces) {
    const bool is_used = std::ranges::any_of(model.sides, [&](Side side) {
      return used.has(side, codec.vocabulary(side).find(piece.text));
    });
    const bool has_role = piece.type != SpmSpec::Type::kNormal && !is_filler_token(piece.text);
    if (!is_used && !has_role && !reserved.contains(piece.text) &&
        to_characters(piece.text).size() > 1) {
      continue;
    }
    kept.insert(piece.text);
    if (model.spec.algorithm == SpmSpec::Algorithm::kBpe && !has_role) {
      keep_merge_steps(model.spec, pieces, piece.text, kept);
    }
  }
  return kept;
}

}  // namespace

void TrimOptions::declare(OptionTable& table) {
  table.group("Trimming a vocabulary", OptionClass::kModel);
  table.add("trim_vocab", &trim_vocab,
            "Keep only the pieces that the training text and -trim_text need, and all characters.");
  table
      .add("trim_text", &trim_text,
           "Files of text in either language whose pieces are kept; implies -trim_vocab.")
      .of_class(OptionClass::kFree)
      .keep_commas()
      .reads();
}

UsedTokens::UsedTokens(const TextCodec& codec) {
  for (const Side side : kSides) used_[side].resize(codec.vocabulary(side).size());
}

void UsedTokens::add(Side side, std::span<const TokenId> ids) {
  for (const TokenId id : ids) used_[side][id] = true;
}

void UsedTokens::merge(const UsedTokens& other) {
  for (const Side side : kSides) {
    for (std::size_t id = 0; id < used_[side].size(); ++id) {
      if (other.used_[side][id]) used_[side][id] = true;
    }
  }
}

void require_trimmable(const TextCodec& codec) {
  const bool translates = codec.special_ids().target_end != kNoToken;
  if (translates && !sentencepiece_models(codec.contents()).empty()) return;
  throw UserError(
      "-trim_vocab and -trim_text need a translation model whose text SentencePiece cuts, so that "
      "other words can still be spelled; leave them out");
}

TextCodec trim_codec(const TextCodec& codec, UsedTokens used, const TrimOptions& options) {
  require_trimmable(codec);
  const TextCodec cutter = codec.with_languages(any_languages(codec));
  use_files(cutter, options.trim_text, used);
  const TokenSet reserved = reserved_tokens(cutter);

  CodecContents contents = codec.contents();
  TokenSet kept;
  TokenSet removed;
  for (SideModel& model : sentencepiece_models(contents)) {
    TokenSet own = pieces_to_keep(codec, model, used, reserved);
    std::erase_if(model.spec.pieces, [&](const SpmSpec::Piece& piece) {
      if (!own.contains(piece.text)) removed.insert(piece.text);
      return !own.contains(piece.text);
    });
    store_pieces(contents, model);
    kept.merge(own);
  }
  Sided<Tokens> tokens;
  for (const Side side : kSides) {
    for (const std::string& token : codec.vocabulary(side).tokens()) {
      if (is_filler_token(token) || (removed.contains(token) && !kept.contains(token))) continue;
      tokens[side].push_back(token);
    }
  }
  replace_vocabularies(contents, std::move(tokens));
  return TextCodec::from_contents(std::move(contents));
}

}  // namespace onmt
