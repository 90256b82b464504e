// Small operations with one thread per octet of the result.
#include "kernels/launchers.h"
#include "kernels/several.cuh"

namespace onmt::kernels {
namespace {

ONMT_KERNEL(kFlatThreads, 4) convert_kernel(Matrix source, Matrix target) {
  const int row = block_x() * kFlatThreads + thread_index();
  if (row < source.rows) write(target, row, 0, read(source, row, 0));
}

ONMT_KERNEL(kFlatThreads, 4) add_bias_kernel(Matrix values, Matrix bias) {
  const auto [row, col] = own_octet(values.cols);
  if (row < values.rows) write(values, row, col, read(values, row, col) + read(bias, 0, col));
}

ONMT_KERNEL(kFlatThreads, 4) pool_kernel(PoolArgs args) {
  const auto [sentence, col] = own_octet(args.in.cols);
  if (sentence >= args.layout.sentences) return;
  const int first = args.layout.offsets[sentence];
  const int count = args.first_row_only ? 1 : args.layout.offsets[sentence + 1] - first;
  Octet mean;
  for (int row = first; row < first + count; ++row) mean += read(args.in, row, col);
  mean *= 1.0F / static_cast<float>(count);
  store(args.out, sentence, col, pack<DType::kF32>(mean));
}

ONMT_DEVICE void combine_octet(const CombineArgs& args) {
  const auto [row, col] = own_octet(args.out.cols);
  if (row >= args.out.rows || (args.plan != nullptr && args.plan->skip != 0)) return;
  float weight = args.a_weight;
  if (args.plan != nullptr) weight *= args.plan->gradient_factor;
  if (args.squares != nullptr) weight /= sqrtf(static_cast<float>(*args.squares)) + kNormEpsilon;
  Octet value = OctetDropout(args.dropout, row, col)(read(args.a, row, col));
  value *= weight;
  if (args.b) value.add_scaled(read(args.b, row, col), args.b_weight);
  write(args.out, row, col, value);
}

ONMT_KERNEL(kFlatThreads, 4) combine_kernel(CombineArgs args) {
  combine_octet(args);
}

ONMT_KERNEL(kFlatThreads, 4) combine_each_kernel(Several<CombineArgs> several) {
  combine_octet(several.of[block_y()]);
}

Matrix octet_per_row(const Span& span) {
  return {span.data, span.dtype, static_cast<int>(span.size / kOctet), kOctet, kOctet};
}

}  // namespace

void convert(const Span& source, const Span& target, cudaStream_t stream) {
  const Matrix octets = octet_per_row(source);
  launch("convert", convert_kernel, thread_per_octet(octets.rows, kOctet), stream, octets,
         octet_per_row(target));
}

void add_bias(const Matrix& values, const Matrix& bias, cudaStream_t stream) {
  launch("add_bias", add_bias_kernel, thread_per_octet(values.rows, values.cols), stream, values,
         bias);
}

void combine(const CombineArgs& args, cudaStream_t stream) {
  launch("combine", combine_kernel, thread_per_octet(args.out.rows, args.out.cols), stream, args);
}

void combine_each(std::span<const CombineArgs> all, cudaStream_t stream) {
  in_few_launches(
      all, [](const CombineArgs& args) { return args.out.elements(); },
      [&](const CombineArgs& args) { combine(args, stream); },
      [&](const Several<CombineArgs>& several, int count, std::size_t largest) {
        const dim3 blocks(ceil_div(static_cast<int>(largest), kFlatThreads * kOctet), count);
        launch("combine_each", combine_each_kernel, {blocks, kFlatThreads}, stream, several);
      });
}

void pool(const PoolArgs& args, cudaStream_t stream) {
  launch("pool", pool_kernel, thread_per_octet(args.layout.sentences, args.in.cols), stream, args);
}

}  // namespace onmt::kernels
