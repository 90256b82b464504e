// Compares a user's language with what a file calls its languages, columns or keys.
#pragma once

#include <optional>
#include <string_view>

#include "onmt/text/text_options.h"

namespace onmt {

enum class LanguageFit { kNone, kLoose, kExact };

// Whether only case and separators differ: "en-US" and "EN_us".
bool is_same_name(std::string_view left, std::string_view right);

// Exact for the same name. Loose if `name` is that language and contradicts
// neither the region nor the script of `asked`: "de" fits "de-AT", "deu_Latn", "German" and
// "target_de", but "de-DE" does not fit "de-AT". Names may also be in the language `other`.
LanguageFit language_fit(std::string_view asked, std::string_view name, std::string_view other);

// Whether a title is like "en-US", "German (Austria)" or "text_de".
bool is_language_title(std::string_view title);

// Whether it is that, or like "source", "Target text" or "sentence1".
bool is_column_title(std::string_view title);

// The side that a title like "Source text" or "tgt" stands for.
std::optional<Side> side_of_title(std::string_view title);

}  // namespace onmt
