// Prepares the offsets and lengths that cuDNN's attention reads.
#include "kernels/ragged.h"
#include "kernels/threads.cuh"

namespace onmt::kernels {
namespace {

ONMT_DEVICE int first_row(const SeqLayout& layout, int sentence) {
  return layout.offsets[sentence < layout.rows ? sentence : layout.rows];
}

// One thread per sentence, and one for the end of the last.
ONMT_KERNEL(kFlatThreads, 4) describe_ragged_kernel(RaggedArgs args) {
  const int sentence = block_x() * kFlatThreads + thread_index();
  if (sentence > args.sentences) return;
  const int first = first_row(args.layout, sentence);
  if (sentence < args.sentences) {
    args.lengths[sentence] = first_row(args.layout, sentence + 1) - first;
  }
#pragma unroll
  for (int matrix = 0; matrix < kRaggedMatrices; ++matrix) {
    args.starts[matrix * args.pitch + sentence] = std::int64_t{first} * args.strides[matrix];
  }
}

// One thread per octet.
ONMT_KERNEL(kFlatThreads, 4) zero_padding_rows_kernel(Matrix values, SeqLayout layout) {
  const auto [row, col] = own_octet(values.cols);
  if (row < values.rows && layout.sentence[row] < 0) write(values, row, col, Octet());
}

}  // namespace

void describe_ragged(const RaggedArgs& args, cudaStream_t stream) {
  launch("describe_ragged", describe_ragged_kernel,
         {dim3(ceil_div(args.sentences + 1, kFlatThreads)), kFlatThreads}, stream, args);
}

void zero_padding_rows(const Matrix& values, const SeqLayout& layout, cudaStream_t stream) {
  launch("zero_padding_rows", zero_padding_rows_kernel, thread_per_octet(values.rows, values.cols),
         stream, values, layout);
}

}  // namespace onmt::kernels
