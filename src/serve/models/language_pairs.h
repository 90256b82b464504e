// The languages of the served models, under the short codes that LibreTranslate's clients use.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onmt/text/codec.h"

namespace onmt {

struct ServedLanguage {
  std::string own;     // the model's code, as -src_lang takes it: "deu_Latn"
  std::string code;    // what clients are told: "de"
  std::string name;    // in English
  std::string spoken;  // the language and its script, equal for all spellings of them
};

// A model translates each of its sources into each of its targets.
struct ModelLanguages {
  // A side whose language is not known gets the code "source", or "target" and the model's id.
  ModelLanguages(const TextCodec& codec, int id);

  int model_id;
  Sided<std::vector<ServedLanguage>> sides;  // the one that options have chosen is first
  bool has_unknown_side = false;
};
using LanguageCatalogue = std::vector<std::shared_ptr<const ModelLanguages>>;

struct LanguagePair {
  int model_id = 0;
  Sided<ServedLanguage> languages;
};

// The model that suits the codes best: by how exactly they match, and then the one with the fewest
// languages. The source may be "auto" where only one is possible. Throws HttpError.
LanguagePair find_language_pair(const LanguageCatalogue& models, const Sided<std::string>& asked);

// Whether text from `code` into `code` is returned as it is: the language is known, and no model
// has it as its only source and target, as one that corrects or simplifies text would.
bool needs_no_translation(const LanguageCatalogue& models, const std::string& code);

}  // namespace onmt
