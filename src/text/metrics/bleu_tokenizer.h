// sacreBLEU's tokenisers.
#pragma once

#include <string>
#include <string_view>

#include "onmt/text/metrics.h"

namespace onmt {

// `line` with white space between the tokens that sacreBLEU's tokeniser of that name finds.
std::string separate_for_bleu(std::string_view line, BleuTokenizer tokenizer);
std::string separate_for_ter(std::string_view line, TerTokenizer tokenizer);

}  // namespace onmt
