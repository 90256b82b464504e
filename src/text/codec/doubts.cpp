// Finds what in a line a model would silently misread.
#include <fmt/format.h>

#include <algorithm>

#include "onmt/base/suggest.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/codec/codec_state.h"

namespace onmt {
namespace {

std::string reserved_token_doubt(const Vocabulary& vocabulary, const TokenIds& reserved,
                                 std::string_view line, std::span<const TokenId> ids) {
  for (const TokenId id : ids) {
    if (!std::ranges::binary_search(reserved, id)) continue;
    const std::string& token = vocabulary.token(id);
    if (line.find(token) == std::string_view::npos) continue;
    return fmt::format(
        "'{}' is a reserved token, and the model reads it as that and not as text; remove it or "
        "spell it differently",
        token);
  }
  return "";
}

std::string unknown_text_doubt(const CodecContents& contents, Side side, std::string_view line,
                               std::span<const TokenId> ids, std::size_t added_tokens) {
  // A character that is spelled in bytes, such as <0xD0> <0xB6>, counts as one unknown token.
  std::size_t unknown = 0;
  std::size_t later_bytes = 0;
  for (const TokenId id : ids) {
    const std::string& token = contents.vocabularies[side].token(id);
    const bool is_byte = token.size() == sizeof("<0x00>") - 1 && token.starts_with("<0x");
    if (is_byte && token[3] >= '8' && token[3] <= 'B') {
      ++later_bytes;
    } else if (is_byte || id == contents.ids.unknown[side]) {
      ++unknown;
    }
  }
  if (unknown == 0 || ids.size() <= added_tokens + later_bytes) return "";
  const std::size_t tokens = ids.size() - added_tokens - later_bytes;
  const bool has_subwords = !contents.recipe.subword_model(side).empty();
  // SentencePiece puts a known space mark before each unknown word.
  const bool most = has_subwords ? 5 * unknown >= 2 * tokens : 2 * unknown > tokens;
  if (!most || (unknown < 3 && line.size() < 20)) return "";
  return fmt::format("{} of its {} tokens are unknown to the model; {}", unknown, tokens,
                     has_subwords || contents.kind != CodecKind::kOpenNmt
                         ? "is the text in one of its languages?"
                         : "tokenise the text as in training, or give the subword model with "
                           "-transforms and -src_subword_model");
}

std::string unknown_affix_doubt(const CodecContents& contents, const CorpusTransforms& corpus,
                                Side side) {
  for (const auto& [name, affix] :
       {std::pair("prefix", &corpus.prefix), {"suffix", &corpus.suffix}}) {
    if (std::ranges::count(corpus.names, name) == 0) continue;
    for (const std::string_view token : split_words((*affix)[side])) {
      if (contents.vocabularies[side].find(token) != kNoToken) continue;
      const Words& known = contents.source_prefixes;
      return fmt::format(
          "'{}' of -{} is not in the model's vocabulary, so it is read as the unknown token{}",
          token, side_option(side, name),
          known.empty() ? "" : fmt::format("; its prefixes are {}", fmt::join(known, ", ")));
    }
  }
  return "";
}

std::string missing_prefix_doubt(const CodecContents& contents, std::span<const TokenId> ids) {
  const Words& prefixes = contents.source_prefixes;
  if (prefixes.empty() || ids.empty()) return "";
  const std::string& first = contents.vocabularies.source.token(ids.front());
  const auto starts_line = [&](const std::string& prefix) {
    return prefix.substr(0, prefix.find(' ')) == first;
  };
  if (std::ranges::any_of(prefixes, starts_line)) return "";
  return fmt::format(
      "every source of the model's training had a prefix; give -src_prefix with one of {}",
      fmt::join(prefixes, ", "));
}

std::string language_doubt(const Languages& languages, std::string_view line, bool has_prefix) {
  if (languages.marks != LanguageMarks::kSourcePrefix) return "";
  const auto typed = languages.prefix_of(trim(line));
  if (!typed) {
    if (has_prefix || languages.codes.target.size() < 2) return "";
    const Sided<Words>& names = languages.names;
    return fmt::format(
        "nothing tells the model which of its {} languages to write; give -tgt_lang, or start each "
        "line like '{}'",
        names.target.size(),
        languages.prefix({names.source.empty() ? "" : names.source[0], names.target[0]}));
  }
  const std::string& name = typed->names.target;
  if (std::ranges::count(languages.names.target, name) > 0) return "";
  return fmt::format(
      "'{:.60}' names none of the model's target languages, which `onmt info` lists{}", typed->text,
      did_you_mean(name.substr(0, 60), languages.names.target));
}

// For a model that does not normalise its source, and would read the line better in another form.
std::string unicode_form_doubt(const TextCodec& codec, std::string_view line,
                               std::span<const TokenId> ids) {
  if (codec.recipe().source_form() != UnicodeForm::kKeep) return "";
  // Tokens that are unknown or spelled in bytes, then all tokens.
  const auto cost = [&](std::span<const TokenId> encoded) {
    const auto is_foreign = [&](TokenId id) {
      return id == codec.special_ids().unknown.source ||
             codec.vocabulary(Side::kSource).token(id).starts_with("<0x");
    };
    return std::pair(std::ranges::count_if(encoded, is_foreign), encoded.size());
  };
  if (!is_nfc(line)) {
    const TokenIds composed = codec.encode(Side::kSource, to_nfc(line));
    if (std::ranges::equal(composed, ids) || cost(ids) < cost(composed)) return "";
    return "it has combining marks that Unicode's form NFC composes or reorders, and this model "
           "reads the two forms differently; -src_unicode_form nfc normalises the input";
  }
  if (cost(ids).first == 0) return "";
  const std::string decomposed = decompose(line);
  if (decomposed == line || cost(codec.encode(Side::kSource, decomposed)).first > 0) return "";
  return "this model knows its accented letters only with combining marks (NFD); "
         "-src_unicode_form nfd normalises the input";
}

}  // namespace

std::vector<Doubt> TextCodec::doubts(Side side, std::string_view line,
                                     std::span<const TokenId> ids) const {
  const CodecContents& stored = contents();
  const Frame& frame = state_->frame;
  std::vector<Doubt> found;
  const auto add = [&](Doubt::Kind kind, std::string message) {
    if (!message.empty()) found.push_back({kind, std::move(message)});
  };
  if (is_blank(line)) return found;
  add(Doubt::kReservedToken,
      reserved_token_doubt(vocabulary(side), state_->reserved[side], line, ids));
  add(Doubt::kUnknownText,
      unknown_text_doubt(stored, side, line, ids,
                         frame.before[side].size() + frame.after[side].size()));
  std::string affix = unknown_affix_doubt(stored, frame.transforms, side);
  if (side == Side::kSource) {
    if (affix.empty()) affix = missing_prefix_doubt(stored, ids);
    add(Doubt::kUnicodeForm, unicode_form_doubt(*this, line, ids));
    add(Doubt::kLanguage, language_doubt(languages(), line, frame.has_source_prefix));
  }
  add(Doubt::kAffix, std::move(affix));
  return found;
}

}  // namespace onmt
