// The data-sheet GEMM rates of known cards.
#pragma once

#include <string_view>

#include "onmt/base/dtype.h"

namespace onmt::cuda {

// The data sheet's dense FLOP/s with fp32 accumulation, by the card's name; 0 if it is not listed.
double peak_flops(std::string_view name, DType dtype);

}  // namespace onmt::cuda
