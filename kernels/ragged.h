// Arguments of the kernels that serve cuDNN's attention.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>

#include "onmt/backend/matrix.h"

// What cuDNN's attention needs around it to work on packed sentences.
namespace onmt::kernels {

// The query side of attention has more matrices than the key side, which leaves the rest at 0.
inline constexpr int kRaggedMatrices = 5;

// Where each of `sentences` sentences begins in some matrices of one layout, in elements. Sentences
// beyond the layout's own are empty.
struct RaggedArgs {
  SeqLayout layout;
  int sentences = 0;
  std::array<int, kRaggedMatrices> strides{};
  std::int32_t* lengths = nullptr;  // [sentences]
  std::int64_t* starts = nullptr;   // per matrix, `pitch` apart: [sentences + 1]
  int pitch = 0;
};
void describe_ragged(const RaggedArgs& args, cudaStream_t stream);

void zero_padding_rows(const Matrix& values, const SeqLayout& layout, cudaStream_t stream);

}  // namespace onmt::kernels
