// Signs that a translation has gone wrong.
#pragma once

#include <cstddef>
#include <string>

#include "onmt/infer/translator.h"

namespace onmt {

// What looks wrong with a translation, as the end of a warning; empty if nothing does.
std::string quality_warning(const Segment& segment, const Hypothesis& best);

// Whether a best hypothesis has the unknown token, and `codec` prints nothing for it. So T5, which
// has no "Ö", writes "ffnen".
bool hides_unknown_token(const Translation& line, const TextCodec& codec);

// "only the first ... tokens are used", as the end of a warning.
std::string cut_warning(std::size_t tokens, int limit);

}  // namespace onmt
