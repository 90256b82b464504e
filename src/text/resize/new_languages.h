// Names new languages in the way of each model family.
#pragma once

#include "onmt/text/codec_contents.h"
#include "onmt/text/resize.h"

namespace onmt {

enum class LanguageTokens {
  kNone,
  kNllb,   // deu_Latn
  kMbart,  // de_DE
  kM2m,    // __de__
};

LanguageTokens language_tokens_of(const Languages& languages);

// Adds the corpora's languages to `contents.languages`. Returns the tokens that they need, which
// the vocabulary does not have yet.
FirstValues add_languages(CodecContents& contents, std::span<const CorpusSample> corpora,
                          const ExtensionOptions& options, bool may_tag);

}  // namespace onmt
