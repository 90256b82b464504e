// Label-smoothed cross-entropy, of one run or of two, with its gradient written over the logits.
#include <algorithm>

#include "kernels/launchers.h"
#include "kernels/threads.cuh"

namespace onmt::kernels {
namespace {

constexpr int kLossThreads = 512;
// Octets that a thread keeps in registers between the passes: 32,768 classes in a 16-bit dtype.
// What lies beyond them is read a second time.
template <DType kType>
constexpr int kHeldOctets = 8 / Packed<kType>::kParts;

struct LogitSummary {
  RunningSoftmax softmax;  // of logit * log2(e)
  float largest = -kInfinity;
  float sum = 0;

  // Returns the terms that the mass gains.
  ONMT_DEVICE Octet add(Octet logits, int classes_left) {
    if (classes_left >= kOctet) {
      ONMT_EACH_OF_8(i) sum += logits[i];
    } else {
      ONMT_EACH_OF_8(i) {
        sum += i < classes_left ? logits[i] : 0.0F;
        logits[i] = i < classes_left ? logits[i] : -kInfinity;
      }
    }
    ONMT_EACH_OF_8(i) largest = fmaxf(largest, logits[i]);
    softmax.raise_peak(largest * kLog2E);
    ONMT_EACH_OF_8(i) logits[i] = softmax.add(logits[i] * kLog2E);
    return logits;
  }

  ONMT_DEVICE void merge_block(ReduceSlots& slots) {
    largest = block_reduce(largest, Max(), slots);
    softmax.raise_peak(largest * kLog2E);
    const float2 sums = block_reduce(float2{softmax.mass, sum}, Sum(), slots);
    softmax.mass = sums.x;
    sum = sums.y;
  }
};

struct LogitGradient {
  float peak;
  float per_mass;  // the next three include the loss's weight
  float uniform_share;
  float target_share;
  int target;
  int classes;

  template <typename Args>
  static ONMT_DEVICE LogitGradient of(const Args& args, const LogitSummary& summary, int target,
                                      float share) {
    const float weight = share * args.step->loss_weight * args.state->loss_scale;
    return {summary.softmax.peak,
            weight / summary.softmax.mass,
            weight * args.smoothing / static_cast<float>(args.classes),
            weight * (1 - args.smoothing),
            target,
            args.classes};
  }

  ONMT_DEVICE Octet weighted_probabilities(Octet logits) const {
    ONMT_EACH_OF_8(i) logits[i] = fast_exp2(logits[i] * kLog2E - peak) * per_mass;
    return logits;
  }
  ONMT_DEVICE Octet minus_labels(Octet values, int col) const {
    ONMT_EACH_OF_8(i) values[i] -= uniform_share;
    if (col + kOctet > classes || col == (target & -kOctet)) {
      ONMT_EACH_OF_8(i) {
        if (col + i == target) values[i] -= target_share;
        if (col + i >= classes) values[i] = 0;
      }
    }
    return values;
  }
  ONMT_DEVICE Octet operator()(const Octet& logits, int col) const {
    return minus_labels(weighted_probabilities(logits), col);
  }
};

ONMT_DEVICE void report_row(const CrossEntropyArgs& args, int row, const RowLoss& loss) {
  if (args.log_probs != nullptr) args.log_probs[row] = 0 - loss.loss;
  if (args.row_losses != nullptr) args.row_losses[row] = loss;
}

template <typename Args>
ONMT_DEVICE RowLoss loss_of(const Args& args, const LogitSummary& summary, float target_logit) {
  const float log_total = summary.softmax.log2_total() * kLn2;
  const float loss = log_total - target_logit;
  const float uniform_loss = log_total - summary.sum / static_cast<float>(args.classes);
  const float smoothed =
      args.smoothing == 0 ? loss : (1 - args.smoothing) * loss + args.smoothing * uniform_loss;
  return {smoothed, loss, target_logit >= summary.largest ? 1.0F : 0.0F, 1};
}

// One block per row; its threads take octets in turn.
template <DType kType>
ONMT_KERNEL(kLossThreads, 2)
cross_entropy_kernel(CrossEntropyArgs args) {
  constexpr int kHeld = kHeldOctets<kType>;
  const Matrix& logits = args.logits;
  const int row = block_x();
  const int first = thread_index() * kOctet;
  const int step = block_threads() * kOctet;
  const int target = args.targets[row];
  if (target < 0) {
    if (first == 0) report_row(args, row, {});
    if (args.step == nullptr) return;
    for (int col = first; col < logits.cols; col += step) store(logits, row, col, Packed<kType>());
    return;
  }

  Packed<kType> held[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    held[i] = fetch<kType>(logits, row, first + i * step, first + i * step < logits.cols);
  }
  const float target_logit = first == 0 ? read_one(logits, row, target) : 0.0F;
  LogitSummary summary;
#pragma unroll
  for (int i = 0; i < kHeld; ++i) summary.add(unpack(held[i]), args.classes - first - i * step);
#pragma unroll 1
  for (int col = first + kHeld * step; col < args.classes; col += step) {
    summary.add(unpack(fetch<kType>(logits, row, col)), args.classes - col);
  }
  summary.merge_block(shared_memory<ReduceSlots>());
  if (first == 0) report_row(args, row, loss_of(args, summary, target_logit));
  if (args.step == nullptr) return;
  sync_block();  // the target's logit has been read

  const auto gradient = LogitGradient::of(args, summary, target, 1);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    const int col = first + i * step;
    if (col < logits.cols) store(logits, row, col, pack<kType>(gradient(unpack(held[i]), col)));
  }
#pragma unroll 1
  for (int col = first + kHeld * step; col < logits.cols; col += step) {
    store(logits, row, col, pack<kType>(gradient(unpack(fetch<kType>(logits, row, col)), col)));
  }
}

// One run's side of a twin loss. A lead is this run's logit minus the other's.
struct TwinSummary {
  LogitSummary summary;
  float lead = 0;  // summed like the mass, and after the merge its mean

  ONMT_DEVICE void add(const Octet& own, const Octet& other, int classes_left) {
    const float old_peak = summary.softmax.peak;
    const Octet terms = summary.add(own, classes_left);
    lead *= fast_exp2(old_peak - summary.softmax.peak);
    ONMT_EACH_OF_8(i) lead += terms[i] * (own[i] - other[i]);
  }
  ONMT_DEVICE void merge_block(ReduceSlots& slots) {
    const float old_peak = summary.softmax.peak;
    summary.merge_block(slots);
    lead *= fast_exp2(old_peak - summary.softmax.peak) / summary.softmax.mass;
    lead = block_reduce(lead, Sum(), slots);
  }
};

// One block per row. KL(p | q) has the gradient p (lead - mean lead) for p's logits, and q - p for
// q's.
template <DType kType>
ONMT_KERNEL(kLossThreads, 2)
twin_loss_kernel(TwinLossArgs args, RowLoss* row_losses) {
  const int row = block_x();
  const int first = thread_index() * kOctet;
  const int step = block_threads() * kOctet;
  const int target = args.targets[row];
  if (target < 0) {
    if (first == 0) row_losses[row] = {};
    for (int col = first; col < args.first.cols; col += step) {
      store(args.first, row, col, Packed<kType>());
      store(args.second, row, col, Packed<kType>());
    }
    return;
  }

  TwinSummary one;
  TwinSummary other;
#pragma unroll 1
  for (int col = first; col < args.classes; col += step) {
    const Octet a = unpack(fetch<kType>(args.first, row, col));
    const Octet b = unpack(fetch<kType>(args.second, row, col));
    one.add(a, b, args.classes - col);
    other.add(b, a, args.classes - col);
  }
  one.merge_block(shared_memory<ReduceSlots>());
  other.merge_block(shared_memory<ReduceSlots>());
  if (first == 0) {
    const RowLoss a = loss_of(args, one.summary, read_one(args.first, row, target));
    const RowLoss b = loss_of(args, other.summary, read_one(args.second, row, target));
    row_losses[row] = {(a.smoothed_loss + b.smoothed_loss) / 2, (a.loss + b.loss) / 2,
                       (a.correct + b.correct) / 2, 1};
  }
  sync_block();  // the target's logits have been read

  const auto one_gradient = LogitGradient::of(args, one.summary, target, 0.5F);
  const auto other_gradient = LogitGradient::of(args, other.summary, target, 0.5F);
  const float pull = args.alpha / 2;
#pragma unroll 1
  for (int col = first; col < args.first.cols; col += step) {
    Octet a = unpack(fetch<kType>(args.first, row, col));
    Octet b = unpack(fetch<kType>(args.second, row, col));
    const Octet p = one_gradient.weighted_probabilities(a);
    const Octet q = other_gradient.weighted_probabilities(b);
    ONMT_EACH_OF_8(i) {
      const float lead = a[i] - b[i];
      a[i] = p[i] + pull * (p[i] * (lead - one.lead + 1) - q[i]);
      b[i] = q[i] + pull * (q[i] * (-lead - other.lead + 1) - p[i]);
    }
    store(args.first, row, col, pack<kType>(one_gradient.minus_labels(a, col)));
    store(args.second, row, col, pack<kType>(other_gradient.minus_labels(b, col)));
  }
}

// One block.
ONMT_KERNEL(kLossThreads, 1)
loss_totals_kernel(const RowLoss* row_losses, int rows, LossTotals* totals) {
  LossTotals sums;
#pragma unroll 4
  for (int row = thread_index(); row < rows; row += block_threads()) {
    const RowLoss loss = row_losses[row];
    sums.smoothed_loss += loss.smoothed_loss;
    sums.loss += loss.loss;
    sums.correct += loss.correct;
    sums.tokens += loss.tokens;
  }
  auto& slots = shared_memory<ReduceSlots>();
  const double smoothed_loss = block_reduce(sums.smoothed_loss, Sum(), slots);
  const double loss = block_reduce(sums.loss, Sum(), slots);
  const double correct = block_reduce(sums.correct, Sum(), slots);
  const double tokens = block_reduce(sums.tokens, Sum(), slots);
  if (thread_index() != 0 || !isfinite(smoothed_loss + loss)) return;
  totals->smoothed_loss += smoothed_loss;
  totals->loss += loss;
  totals->correct += correct;
  totals->tokens += tokens;
}

int loss_threads_for(int items, int per_thread) {
  return std::clamp(round_up(ceil_div(items, per_thread), kWarpSize), kWarpSize, kLossThreads);
}

}  // namespace

void cross_entropy(const CrossEntropyArgs& args, cudaStream_t stream) {
  const Matrix& logits = args.logits;
  const int held =
      logits.dtype == DType::kF32 ? kHeldOctets<DType::kF32> : kHeldOctets<DType::kF16>;
  launch("cross_entropy", ONMT_FOR_DTYPE(cross_entropy_kernel, logits.dtype),
         {dim3(logits.rows), loss_threads_for(logits.cols, held * kOctet), sizeof(ReduceSlots)},
         stream, args);
}

void add_loss_totals(const RowLoss* row_losses, int rows, LossTotals* totals, cudaStream_t stream) {
  launch("loss_totals", loss_totals_kernel,
         {dim3(1), loss_threads_for(rows, 4), sizeof(ReduceSlots)}, stream, row_losses, rows,
         totals);
}

std::size_t scratch_bytes(const TwinLossArgs& args) {
  return sizeof(RowLoss) * args.first.rows;
}

void twin_loss(const TwinLossArgs& args, void* scratch, cudaStream_t stream) {
  const Matrix& logits = args.first;
  auto* const row_losses = static_cast<RowLoss*>(scratch);
  launch("twin_loss", ONMT_FOR_DTYPE(twin_loss_kernel, logits.dtype),
         {dim3(logits.rows), loss_threads_for(logits.cols, 2 * kOctet), sizeof(ReduceSlots)},
         stream, args, row_losses);
  add_loss_totals(row_losses, logits.rows, args.totals, stream);
}

}  // namespace onmt::kernels
