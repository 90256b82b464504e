// The languages of the served models, under the short codes that LibreTranslate's clients use.
#include "serve/models/language_pairs.h"

#include <fmt/core.h>
#include <unicode/locid.h>

#include <algorithm>
#include <map>

#include "serve/http/message.h"

namespace onmt {
namespace {

constexpr std::size_t kLongestLanguageCode = 32;

// A code as ICU's locale: as `given`, and with the `likely` script and region filled in.
struct ParsedCode {
  explicit ParsedCode(std::string code) {
    // LibreTranslate's own abbreviations.
    if (code == "pb") code = "pt-BR";
    if (code == "zt") code = "zh-Hant";
    std::ranges::replace(code, '-', '_');
    if (code.size() > kLongestLanguageCode) code.clear();
    likely = given = icu::Locale::createCanonical(code.c_str());
    UErrorCode status = U_ZERO_ERROR;
    likely.addLikelySubtags(status);
  }

  std::string language() const { return given.getLanguage(); }
  std::string spoken() const { return language() + "-" + likely.getScript(); }

  icu::Locale given, likely;
};

// "deu_Latn" and "de_DE" are "de", but a script that the language does not imply stays. So does a
// region that the user has written with a hyphen, as in "pt-BR".
std::string client_code(const std::string& own) {
  const ParsedCode parsed(own);
  const std::string language = parsed.language();
  if (language.empty() || own.find('-') != std::string::npos) return own;
  const bool names_script = *parsed.given.getScript() != 0 && language == "zh";
  const bool usual_script = parsed.spoken() == ParsedCode(language).spoken();
  return usual_script && !names_script ? language : parsed.spoken();
}

ServedLanguage served_language(const std::string& own, const std::string& code) {
  icu::UnicodeString name;
  ParsedCode(code).given.getDisplayName(icu::Locale::getEnglish(), name);
  ServedLanguage language{own, code, "", ParsedCode(own).spoken()};
  if (name.toUTF8String(language.name).empty()) language.name = code;
  return language;
}

std::vector<ServedLanguage> languages_of_side(const TextCodec& codec, Side side) {
  const std::string& chosen = codec.chosen_languages().codes[side];
  Words codes = codec.languages().codes[side];
  const bool is_label = !codec.languages().is_marked(side) && codes.size() <= 1;
  if (!chosen.empty() && (is_label || std::ranges::count(codes, chosen) == 0)) codes = {chosen};
  std::stable_partition(codes.begin(), codes.end(),
                        [&](const std::string& code) { return code == chosen; });
  std::map<std::string, int> uses;
  for (const std::string& own : codes) ++uses[client_code(own)];
  std::vector<ServedLanguage> languages;
  for (const std::string& own : codes) {
    const std::string code = client_code(own);
    languages.push_back(served_language(own, uses[code] == 1 ? code : own));
  }
  return languages;
}

struct LanguageMatch {
  const ServedLanguage* language = nullptr;
  bool exact = false;
};

class AskedLanguage {
 public:
  explicit AskedLanguage(const std::string& code) : code_(code == "pb" ? "pt-BR" : code) {}

  LanguageMatch among(const std::vector<ServedLanguage>& languages) {
    for (const ServedLanguage& language : languages) {
      if (language.code == code_ || language.own == code_) return {&language, true};
    }
    if (spoken_.empty()) spoken_ = ParsedCode(code_).spoken();
    const auto found = std::ranges::find(languages, spoken_, &ServedLanguage::spoken);
    return {found == languages.end() ? nullptr : &*found, false};
  }

 private:
  std::string code_;
  std::string spoken_;  // worked out when it is needed
};

HttpError unsupported(const std::string& what) {
  return {HttpStatus::kBadRequest, what};
}

// What "auto" means: the only source language from which any model translates into `target`.
std::string only_source(const LanguageCatalogue& models, const std::string& target) {
  AskedLanguage asked(target);
  const ServedLanguage* only = nullptr;
  for (const auto& model : models) {
    const ServedLanguage* into = asked.among(model->sides.target).language;
    if (into == nullptr) continue;
    for (const ServedLanguage& source : model->sides.source) {
      if (model->sides.source.size() > 1 && source.code == into->code) continue;
      if (only != nullptr && only->code != source.code) {
        throw unsupported("auto is not supported: this server does not detect languages");
      }
      only = &source;
    }
  }
  if (only == nullptr) throw unsupported(fmt::format("{:.40} is not supported", target));
  return only->code;
}

}  // namespace

ModelLanguages::ModelLanguages(const TextCodec& codec, int id) : model_id(id) {
  for (const Side side : kSides) {
    sides[side] = languages_of_side(codec, side);
    if (!sides[side].empty()) continue;
    has_unknown_side = true;
    sides[side] = {side == Side::kSource ? ServedLanguage{"", "source", "Source"}
                                         : ServedLanguage{"", fmt::format("target{}", id),
                                                          fmt::format("Model {}", id)}};
  }
}

bool needs_no_translation(const LanguageCatalogue& models, const std::string& code) {
  AskedLanguage asked(code);
  bool known = false;
  for (const auto& model : models) {
    const bool reads = asked.among(model->sides.source).language != nullptr;
    const bool writes = asked.among(model->sides.target).language != nullptr;
    if (reads && writes && model->sides.source.size() + model->sides.target.size() == 2)
      return false;
    known = known || reads || writes;
  }
  return known;
}

LanguagePair find_language_pair(const LanguageCatalogue& models, const Sided<std::string>& asked) {
  const std::string source_code =
      asked.source == "auto" ? only_source(models, asked.target) : asked.source;
  Sided<AskedLanguage> codes{AskedLanguage(source_code), AskedLanguage(asked.target)};
  std::optional<LanguagePair> best;
  std::pair<int, std::size_t> best_rank;
  Sided<bool> known;  // whether /languages lists the code
  for (const auto& model : models) {
    Sided<LanguageMatch> matches;
    for (const Side side : kSides) {
      matches[side] = codes[side].among(model->sides[side]);
      for (const Side listed : kSides) {
        known[side] = known[side] || codes[side].among(model->sides[listed]).language != nullptr;
      }
    }
    if (matches.source.language == nullptr || matches.target.language == nullptr) continue;
    const std::pair rank(-int{matches.source.exact} - int{matches.target.exact},
                         model->sides.source.size() * model->sides.target.size());
    if (best && rank >= best_rank) continue;
    best = {model->model_id, {*matches.source.language, *matches.target.language}};
    best_rank = rank;
  }
  if (best) return *best;
  if (known.source && known.target) {
    throw unsupported(fmt::format("{:.40} is not available as a target language from {:.40}",
                                  asked.target, source_code));
  }
  throw unsupported(
      fmt::format("{:.40} is not supported", known.source ? asked.target : source_code));
}

}  // namespace onmt
