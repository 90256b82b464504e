// The languages of a model, and how it is told which ones to translate between.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "onmt/text/text_options.h"

namespace onmt {

enum class LanguageMarks {
  kNone,         // languages are labels, which the model never sees
  kTokens,       // each side starts with its language's token: NLLB, M2M-100, mBART-50
  kTokenAtEnd,   // the same, but the source's token follows its end token: early NLLB
  kSourcePrefix  // the source starts with `Languages::pattern`: T5, MADLAD-400, OPUS-MT
};

struct Languages {
  LanguageMarks marks = LanguageMarks::kNone;
  // "{src}" and "{tgt}" stand for names: "translate {src} to {tgt}:" or ">>{tgt}<<".
  std::string pattern;
  Sided<Words> codes;  // as -src_lang and -tgt_lang take them
  Sided<Words> names;  // one for each code: its token, or its part of the prefix

  // Does nothing if the side has the code already.
  void add(Side side, const std::string& code, const std::string& name);

  // Whether the model is told the language of `side`.
  bool is_marked(Side side) const;
  // The index of the model's own code `asked`, or of the only one for that ISO 639 code. Throws
  // UserError, naming the side's option and the nearest codes.
  std::size_t find(Side side, const std::string& asked) const;

  // `pattern` with these names.
  std::string prefix(const Sided<std::string>& chosen) const;
  // Text of the pattern's form at the start of a line, whatever names it has.
  struct Prefix {
    std::string_view text;
    Sided<std::string> names;
  };
  std::optional<Prefix> prefix_of(std::string_view line) const;
};

// What a choice of languages adds to the text.
struct LanguageChoice {
  Sided<std::string> codes;  // the model's own, or labels as they were given; empty if not chosen
  Sided<std::string> marks;  // what starts each side; empty for nothing
  // An error message for a side that the model cannot encode until its language is chosen.
  Sided<std::string> missing;
};

// `asked` holds -src_lang and -tgt_lang, or nothing. Throws UserError as Languages::find does.
LanguageChoice choose_languages(const Languages& languages, const Sided<std::string>& asked);

// Whether two codes in any usual spelling, such as "de", "deu_Latn" and "de-AT", name one language.
bool is_same_language(const std::string& left, const std::string& right);

}  // namespace onmt
