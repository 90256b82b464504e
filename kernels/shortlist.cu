// The output layer for a list of words per row.
#include "kernels/launchers.h"
#include "kernels/threads.cuh"

// A block takes one list and kListWords of its columns. A team of kListLanes lanes takes a word,
// for each of the list's rows in turn; after the first row, the word's weights come from L1.
namespace onmt::kernels {
namespace {

constexpr int kListLanes = 8;
constexpr int kListWords = 32;
constexpr int kListThreads = kListLanes * kListWords;

template <DType kType>
ONMT_DEVICE void write_one(const Matrix& matrix, int row, int col, float value) {
  if constexpr (kType == DType::kF32) {
    matrix.row<float>(row)[col] = value;
  } else {
    matrix.row<std::uint16_t>(row)[col] = static_cast<std::uint16_t>(pack_pair<kType>(value, 0));
  }
}

template <DType kType>
ONMT_KERNEL(kListThreads, 4)
shortlist_logits_kernel(ShortlistLogitsArgs args) {
  const int first_row = block_x() * args.rows_per_list;
  const int end_row = min(first_row + args.rows_per_list, args.out.rows);
  const int col = block_y() * kListWords + thread_index() / kListLanes;
  const int lane = thread_index() % kListLanes;
  const bool listed = col < args.word_counts[first_row];
  const int word = listed ? args.words[args.first_words[first_row] + col] : 0;
  const int width = listed ? args.hidden.cols : 0;
  const float bias = listed && args.bias ? read_one(args.bias, 0, word) : 0.0F;
#pragma unroll 1
  for (int row = first_row; row < end_row; ++row) {
    float sum = 0;
#pragma unroll 2
    for (int at = lane * kOctet; at < width; at += kListLanes * kOctet) {
      const auto packed_weight = fetch<kType>(args.weight, word, at);
      const Octet hidden = unpack(fetch<kType>(args.hidden, row, at));
      const Octet weight = unpack(packed_weight);
      ONMT_EACH_OF_8(i) sum += hidden[i] * weight[i];
    }
    sum = warp_reduce(sum, Sum(), 1, kListLanes) + bias;
    if (lane != 0 || col >= args.out.cols) continue;
    if (listed && args.accumulate) sum += read_one(args.out, row, col);
    write_one<kType>(args.out, row, col, listed ? sum : -kInfinity);
  }
}

}  // namespace

void shortlist_logits(const ShortlistLogitsArgs& args, cudaStream_t stream) {
  const dim3 blocks(ceil_div(args.out.rows, args.rows_per_list),
                    ceil_div(args.out.cols, kListWords));
  launch("shortlist_logits", ONMT_FOR_DTYPE(shortlist_logits_kernel, args.hidden.dtype),
         {blocks, kListThreads}, stream, args);
}

}  // namespace onmt::kernels
