// Names new languages in the way of each model family.
#include "text/resize/new_languages.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/codec/language_codes.h"

namespace onmt {
namespace {

constexpr std::string_view kOwnTagPattern = "<2{tgt}>";
// Noise on a new tag's row, so that two tags that are copied from the same one differ.
constexpr float kTagNoise = 0.1F;
// The noise where the model has no tag whose row could be copied.
constexpr float kFirstTagNoise = 0.5F;

bool has_source_prefix(const CorpusSample& corpus) {
  return is_replaced_by_prefix({}, corpus.transforms, Side::kSource);
}

bool is_task_prefix(const Languages& languages) {
  return languages.pattern.find(' ') != std::string::npos;
}

void require_plain_code(const CorpusSample& corpus, Side side) {
  const std::string& code = corpus.transforms.language[side];
  const auto is_allowed = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte == '_' || byte == '-';
  };
  if (code.size() <= kLongestLanguageCode && std::ranges::all_of(code, is_allowed)) return;
  throw UserError(fmt::format(
      "corpus '{}': {} '{:.40}' cannot name a language; use up to {} ASCII letters, digits, _ and "
      "-, as in de or pt-BR",
      corpus.name, side_option(side, "lang"), code, kLongestLanguageCode));
}

void add_distinct(Words& codes, const std::string& code) {
  const auto is_same = [&](const std::string& known) { return is_same_code(known, code); };
  if (std::ranges::none_of(codes, is_same)) codes.push_back(code);
}

struct Name {
  std::string code;  // as the model will list it
  std::string name;  // as in Languages::names
};

// "Scottish-Gaelic": a name in a prefix is one word.
std::string english_name(const std::string& code) {
  icu::UnicodeString name;
  std::string text;
  locale_of(code).getDisplayName(icu::Locale::getEnglish(), name).toUTF8String(text);
  for (const char* mark : {"(", ")", ",", ":"}) text = replace_all(text, mark, "");
  return text.empty() ? code : replace_all(text, " ", "-");
}

// Their tokens are recognised by their shape when an export is read again.
std::string fairseq_code(LanguageTokens style, Side side, const std::string& asked) {
  const std::string typed = replace_all(asked, "-", "_");
  const std::vector<std::string_view> parts = split(typed, "_");
  std::string language = to_lower(parts[0]);
  icu::Locale locale = locale_of(asked);
  std::string detail = locale.getCountry();
  if (style == LanguageTokens::kNllb) {
    if (language.size() == 2) language = locale.getISO3Language();
    UErrorCode status = U_ZERO_ERROR;
    locale.addLikelySubtags(status);
    detail = locale.getScript();
  } else if (detail.empty() || std::isupper(static_cast<unsigned char>(detail[0])) == 0) {
    detail = "XX";
  }
  if ((language.size() == 2 || language.size() == 3) && !detail.empty() && parts.size() <= 2) {
    return language + "_" + detail;
  }
  throw UserError(
      fmt::format("-{} {}: give a new language in the form of the model's own, as in {}",
                  side_option(side, "lang"), asked,
                  style == LanguageTokens::kNllb ? "chr_Cher or kbd_Cyrl" : "chr_XX"));
}

Name name_language(const Languages& languages, Side side, const std::string& asked) {
  switch (const LanguageTokens style = language_tokens_of(languages)) {
    case LanguageTokens::kM2m:
      return {asked, "__" + asked + "__"};
    case LanguageTokens::kNllb:
    case LanguageTokens::kMbart: {
      const std::string code = fairseq_code(style, side, asked);
      return {code, code};
    }
    default:
      // T5's settings separate the two codes of a task by _.
      if (is_task_prefix(languages)) return {replace_all(asked, "_", "-"), english_name(asked)};
      return {asked, asked};
  }
}

std::string token_of(const Languages& languages, const std::string& name) {
  return languages.marks == LanguageMarks::kSourcePrefix ? languages.prefix({"", name}) : name;
}

// The tokens of the language that the user names, or else of those in the same script, or of all.
Tokens related_tokens(const Languages& old, const std::string& code, const std::string& like) {
  const Words& names = old.names.target;
  if (old.marks == LanguageMarks::kNone) return {};
  if (!like.empty()) {
    const Words found = codes_for(old.codes.target, like);
    if (found.size() != 1) {
      throw UserError(
          fmt::format("-new_lang_like {:.40} is not exactly one of the model's languages, which "
                      "`onmt info` lists",
                      like));
    }
    return {token_of(old, names[old.find(Side::kTarget, found[0])])};
  }
  Tokens all;
  Tokens same_script;
  const std::string script = locale_of(code).getScript();
  for (std::size_t i = 0; i < names.size(); ++i) {
    all.push_back(token_of(old, names[i]));
    if (!script.empty() && script == locale_of(old.codes.target[i]).getScript()) {
      same_script.push_back(all.back());
    }
  }
  return same_script.empty() ? all : same_script;
}

void add_language(Languages& languages, const CorpusSample& corpus, Side side) {
  require_plain_code(corpus, side);
  const Name added = name_language(languages, side, corpus.transforms.language[side]);
  for (const std::string& code : languages.codes[side]) {
    if (!is_same_language(code, added.code)) continue;
    log::warning(
        fmt::format("{} is added as a new language, although the model has {}", added.code, code));
  }
  const bool both_sides = language_tokens_of(languages) != LanguageTokens::kNone;
  for (const Side listed : kSides) {
    if (both_sides || listed == side) languages.add(listed, added.code, added.name);
  }
}

// A model without marks can still write only one language: that of its latest training.
void list_unmarked_languages(CodecContents& contents, const Languages& own) {
  Languages& languages = contents.languages;
  for (const std::string& code : own.codes.source) {
    add_distinct(languages.codes.source, code);
  }
  languages.names.source = languages.codes.source;
  languages.codes.target = own.codes.target;
  languages.names.target = own.names.target;
  languages.marks = own.marks;
  const bool marian = contents.kind == CodecKind::kMarian && !own.pattern.empty();
  languages.pattern = marian ? kMarianTagPattern : own.pattern;
}

Languages corpus_languages(std::span<const CorpusSample> corpora) {
  Languages languages;
  for (const Side side : kSides) languages.codes[side] = languages_to_tell(corpora, side);
  languages.names = languages.codes;
  if (languages.codes.target.size() < 2) return languages;
  for (const CorpusSample& corpus : corpora) {
    if (has_source_prefix(corpus)) continue;
    require_plain_code(corpus, Side::kTarget);
    if (!corpus.transforms.language.target.empty()) continue;
    throw UserError(fmt::format(
        "corpus '{}' has no tgt_lang, but the model must be told which of {} to write; add one",
        corpus.name, fmt::join(languages.codes.target, ", ")));
  }
  languages.marks = LanguageMarks::kSourcePrefix;
  languages.pattern = kOwnTagPattern;
  return languages;
}

}  // namespace

LanguageTokens language_tokens_of(const Languages& languages) {
  if (languages.marks == LanguageMarks::kNone || languages.marks == LanguageMarks::kSourcePrefix) {
    return LanguageTokens::kNone;
  }
  const std::string& token = languages.names.target.at(0);
  if (token.starts_with("__")) return LanguageTokens::kM2m;
  return *locale_of(token).getScript() != 0 ? LanguageTokens::kNllb : LanguageTokens::kMbart;
}

bool is_same_code(const std::string& left, const std::string& right) {
  return left == right || (is_same_language(left, right) && locale_of(left) == locale_of(right));
}

Words languages_to_tell(std::span<const CorpusSample> corpora, Side side) {
  Words codes;
  for (const CorpusSample& corpus : corpora) {
    const std::string& code = corpus.transforms.language[side];
    if (!code.empty() && !has_source_prefix(corpus)) add_distinct(codes, code);
  }
  return codes;
}

Languages own_languages(std::span<const CorpusSample> corpora) {
  Languages languages = corpus_languages(corpora);
  // Where prefixes choose the task, a list of languages would offer choices that do nothing.
  const bool several_sources =
      languages.codes.source.size() > 1 && std::ranges::none_of(corpora, has_source_prefix);
  return languages.marks != LanguageMarks::kNone || several_sources ? languages : Languages{};
}

Tokens language_tags(const Languages& languages) {
  Tokens tags;
  if (languages.marks == LanguageMarks::kNone || is_task_prefix(languages)) return tags;
  for (const std::string& name : languages.names.target) tags.push_back(token_of(languages, name));
  return tags;
}

bool is_new_language(const Languages& languages, Side side, const std::string& code) {
  if (code.empty() || languages.codes[side].empty()) return false;
  const std::string region = locale_of(code).getCountry();
  return std::ranges::all_of(codes_for(languages.codes[side], code), [&](const std::string& own) {
    const std::string own_region = locale_of(own).getCountry();
    return !region.empty() && !own_region.empty() && own_region != "XX" && own_region != region;
  });
}

FirstValues add_languages(CodecContents& contents, std::span<const CorpusSample> corpora,
                          const ExtensionOptions& options, bool may_tag) {
  const Languages old = contents.languages;
  Languages& languages = contents.languages;
  if (old.marks != LanguageMarks::kNone) {
    for (const CorpusSample& corpus : corpora) {
      for (const Side side : kSides) {
        if (is_new_language(languages, side, corpus.transforms.language[side]) &&
            !is_replaced_by_prefix(languages, corpus.transforms, side)) {
          add_language(languages, corpus, side);
        }
      }
    }
  } else if (!old.codes.source.empty() && !corpora.empty()) {
    list_unmarked_languages(contents, corpus_languages(corpora));
  } else if (may_tag) {
    list_unmarked_languages(contents, own_languages(corpora));
  }

  Words added;
  for (const Side side : kSides) {
    for (const std::string& code : languages.codes[side]) {
      if (std::ranges::count(old.codes[side], code) == 0) add_distinct(added, code);
    }
  }
  if (!added.empty()) log::info(fmt::format("New languages: {}", fmt::join(added, ", ")));

  FirstValues tokens;
  const Tokens tags = language_tags(languages);
  for (std::size_t i = 0; i < tags.size(); ++i) {
    const std::string& code = languages.codes.target[i];
    const bool was_marked = old.marks != LanguageMarks::kNone && i < old.codes.target.size();
    if (was_marked || contents.vocabularies.source.find(tags[i]) != kNoToken) continue;
    const Tokens like = related_tokens(old, code, options.new_lang_like);
    tokens[tags[i]] = {like, like.empty() ? kFirstTagNoise : kTagNoise};
  }
  if (!options.new_lang_like.empty() && (tokens.empty() || old.marks == LanguageMarks::kNone)) {
    log::warning("-new_lang_like has no effect: no token is added to the model's language tokens");
  }
  return tokens;
}

}  // namespace onmt
