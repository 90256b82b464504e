// Names source lines that a model would read better in another Unicode normal form.
#pragma once

#include <string>
#include <string_view>

#include "onmt/text/codec.h"

namespace onmt {

// Follows "FILE, line N: " in a warning; empty if there is nothing to say. `ids` are the line's
// source ids. It costs next to nothing for composed text that the vocabulary covers.
std::string unicode_form_warning(const TextCodec& codec, std::string_view line,
                                 const TokenIds& ids);

}  // namespace onmt
