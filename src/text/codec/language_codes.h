// What ICU knows about language codes.
#pragma once

#include <unicode/locid.h>

#include <string>

#include "onmt/base/options.h"

namespace onmt {

inline constexpr std::size_t kLongestLanguageCode = 32;

// ICU knows that "deu" is "de", and that "arb" and "swh" are what people mean by "ar" and "sw".
icu::Locale locale_of(const std::string& code);

// Those of a model's `codes` that `asked` may mean.
Words codes_for(const Words& codes, const std::string& asked);

}  // namespace onmt
