// Log-softmax fused with the choice of the next tokens. One block takes a row.
#include <algorithm>

#include "kernels/launchers.h"
#include "kernels/threads.cuh"

namespace onmt::kernels {
namespace {

constexpr int kSearchThreads = 512;
constexpr int kSearchOctetsPerThread = 4;  // wanted; long rows give each thread more

struct Candidate {
  float logit = -kInfinity;
  int id = -1;

  ONMT_DEVICE bool beats(const Candidate& other) const {
    return logit > other.logit || (logit == other.logit && id < other.id);
  }
};

struct Better {
  ONMT_DEVICE Candidate operator()(const Candidate& left, const Candidate& right) const {
    return right.beats(left) ? right : left;
  }
};

// The threads take octets in turn.
ONMT_DEVICE int first_col() {
  return thread_index() * kOctet;
}
ONMT_DEVICE int col_step() {
  return block_threads() * kOctet;
}

// The block's row of logits. The scale is positive, so candidates are ranked without it.
template <DType kType>
class LogitRow {
 public:
  // Takes the softmax's denominator, then writes minus infinity over the banned logits.
  ONMT_DEVICE LogitRow(const TokenScores& scores, ReduceSlots& slots) : scores_(scores) {
    const float scale = scores.logit_scale * kLog2E;
    RunningSoftmax softmax;
#pragma unroll 1
    for (int first = first_col(); first < scores.classes; first += kAtOnce * col_step()) {
      Packed<kType> fetched[kAtOnce];
      ONMT_UNROLLED(turn, kAtOnce) {
        const int col = first + turn * col_step();
        fetched[turn] = fetch<kType>(scores.logits, block_x(), col, col < scores.classes);
      }
      ONMT_UNROLLED(turn, kAtOnce) {
        const int col = first + turn * col_step();
        const Octet logits = without_padding(unpack(fetched[turn]), col);
        float largest = logits[0];
        ONMT_EACH_OF_8(i) largest = fmaxf(largest, logits[i]);
        if (largest > best_octet_.logit) best_octet_ = {largest, col};
        softmax.raise_peak(largest * scale);
        ONMT_EACH_OF_8(i) softmax.add(logits[i] * scale);
      }
    }
    softmax.raise_peak(block_reduce(softmax.peak, Max(), slots));
    softmax.mass = block_reduce(softmax.mass, Sum(), slots);
    log_total_ = softmax.log2_total() * kLn2;
    sync_block();
    if (forced_id() < 0 && scores.ban_offsets != nullptr) ban();
    sync_block();
  }

  ONMT_DEVICE int classes() const {
    return scores_.classes;
  }

  ONMT_DEVICE Octet octet(int col) const {
    return without_padding(unpack(fetch<kType>(scores_.logits, block_x(), col)), col);
  }

  ONMT_DEVICE int forced_id() const {
    return scores_.forced_ids == nullptr ? -1 : scores_.forced_ids[block_x()];
  }
  ONMT_DEVICE Candidate candidate(int id) const {
    return id < 0 ? Candidate() : Candidate{read_one(scores_.logits, block_x(), id), id};
  }

  // Among the octets at col, col + step, ..., the best candidate that `bound` beats.
  ONMT_DEVICE Candidate best_below(const Candidate& bound, int col, int step) const {
    Candidate best;
#pragma unroll 1
    for (; col < scores_.classes; col += step) {
      const Octet logits = octet(col);
      ONMT_EACH_OF_8(i) {
        const Candidate next = {logits[i], col + i};
        if (next.logit > best.logit && bound.beats(next)) best = next;
      }
    }
    return best;
  }
  // The thread's octets are read again only if their best has been banned.
  ONMT_DEVICE Candidate own_best() const {
    if (best_octet_.id < 0) return {};
    const Candidate unbounded = {kInfinity, -1};
    const Candidate best = best_below(unbounded, best_octet_.id, scores_.classes);
    return best.logit == best_octet_.logit ? best : best_below(unbounded, first_col(), col_step());
  }

  // The log-probability is NaN if the denominator is, even for no candidate.
  ONMT_DEVICE void report(const Candidate& chosen, std::int32_t* id, float* log_prob_out) const {
    const bool listed = chosen.id >= 0 && scores_.words != nullptr;
    *id = listed ? scores_.words[scores_.first_words[block_x()] + chosen.id] : chosen.id;
    *log_prob_out = chosen.logit * scores_.logit_scale - log_total_;
  }

 private:
  static constexpr int kAtOnce = 4 / Packed<kType>::kParts;

  ONMT_DEVICE Octet without_padding(Octet logits, int col) const {
    if (col + kOctet <= scores_.classes) return logits;
    ONMT_EACH_OF_8(i) logits[i] = col + i < scores_.classes ? logits[i] : -kInfinity;
    return logits;
  }

  ONMT_DEVICE void ban() const {
    const Matrix& logits = scores_.logits;
    const int row = block_x();
    const int end = scores_.ban_offsets[row + 1];
    for (int at = scores_.ban_offsets[row] + thread_index(); at < end; at += block_threads()) {
      const int id = scores_.banned_ids[at];
      if constexpr (kType == DType::kF32) {
        logits.row<float>(row)[id] = -kInfinity;
      } else {
        logits.row<std::uint16_t>(row)[id] = kType == DType::kF16 ? 0xFC00 : 0xFF80;
      }
    }
  }

  const TokenScores& scores_;
  float log_total_;
  Candidate best_octet_;  // of this thread before the bans, by its first column
};

// Each thread offers the best of its own octets. When an offer is taken, that thread's warp
// searches those octets together for the next one.
template <DType kType>
ONMT_KERNEL(kSearchThreads, 2)
top_k_kernel(TopKArgs args) {
  auto& slots = shared_memory<ReduceSlots>();
  const LogitRow<kType> row(args.scores, slots);
  const std::ptrdiff_t first = static_cast<std::ptrdiff_t>(block_x()) * args.k;
  const int forced = row.forced_id();
  if (forced >= 0) {
    for (int place = thread_index(); place < args.k; place += block_threads()) {
      row.report(row.candidate(place == 0 ? forced : -1), args.ids + first + place,
                 args.log_probs + first + place);
    }
    return;
  }
  Candidate offer = row.own_best();
  for (int place = 0; place < args.k; ++place) {
    const Candidate taken = block_reduce(offer, Better(), slots);
    if (thread_index() == 0)
      row.report(taken, args.ids + first + place, args.log_probs + first + place);
    const int owner = taken.id / kOctet % block_threads();
    if (taken.id < 0 || place + 1 == args.k || owner / kWarpSize != warp_index()) continue;
    const int step = col_step();
    const Candidate next = warp_reduce(
        row.best_below(taken, owner * kOctet + lane_index() * step, kWarpSize * step), Better());
    if (owner == thread_index()) offer = next;
  }
}

// Unsigned keys in the order of the floats.
ONMT_DEVICE std::uint32_t rank_key(float value) {
  const std::uint32_t bits = bits_of(value == 0 ? 0.0F : value);
  return (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
}

// The candidates whose key is at least `cutoff`, with their unnormalised probabilities.
struct Nucleus {
  float largest;
  float scale;
  std::uint32_t cutoff;

  ONMT_DEVICE bool holds(float logit) const {
    return logit > -kInfinity && rank_key(logit) >= cutoff;
  }
  ONMT_DEVICE float mass(float logit) const { return fast_exp2((logit - largest) * scale); }

  // {mass, count} over the octets at col, col + step, ... before `end`.
  template <DType kType>
  ONMT_DEVICE float2 measure(const LogitRow<kType>& row, int col, int end, int step) const {
    float2 sums = {0, 0};
    for (; col < end; col += step) {
      const Octet logits = row.octet(col);
      ONMT_EACH_OF_8(i) {
        if (holds(logits[i])) sums = {sums.x + mass(logits[i]), sums.y + 1};
      }
    }
    return sums;
  }
};

// Mass is in fixed point, so that its sums do not depend on the order of the atomic additions.
struct Amount {
  std::uint32_t mass;
  std::uint32_t count;

  ONMT_DEVICE bool reaches(const Amount& wanted) const {
    return mass >= wanted.mass || count >= wanted.count;
  }
};

// The candidates' amounts by kBits bits of their keys.
struct Histogram {
  static constexpr int kBits = 11;
  static constexpr int kBins = 1 << kBits;
  static constexpr int kBinsPerGroup = kBins / kWarpSize;

  // The last of `amounts` from which on they reach `wanted`, or else the first. Takes those after
  // it off `wanted`.
  ONMT_DEVICE static int walk_down(const Amount* amounts, int count, Amount& wanted) {
    int at = count - 1;
#pragma unroll 1
    for (; at > 0 && !amounts[at].reaches(wanted); --at) {
      wanted = {wanted.mass - amounts[at].mass, wanted.count - amounts[at].count};
    }
    return at;
  }

  // The same over all bins, by one warp. Only its first lane has the result.
  ONMT_DEVICE int find_bin(Amount& wanted) {
    Amount sum = {0, 0};
#pragma unroll 4
    for (int i = 0; i < kBinsPerGroup; ++i) {
      // Each lane starts at another bin of its group, and so in another bank.
      const Amount& bin = bins[lane_index() * kBinsPerGroup + (i + lane_index()) % kBinsPerGroup];
      sum = {sum.mass + bin.mass, sum.count + bin.count};
    }
    groups[lane_index()] = sum;
    sync_warp();
    if (lane_index() != 0) return 0;
    const int first = walk_down(groups, kWarpSize, wanted) * kBinsPerGroup;
    return first + walk_down(bins + first, kBinsPerGroup, wanted);
  }

  Amount bins[kBins];
  Amount groups[kWarpSize];
  std::uint32_t cutoff;
};

// The highest cutoff that still reaches top_p or top_k, by a radix select: each pass over the row
// settles the next Histogram::kBits bits of it. A 16-bit dtype has no bits for the third to settle.
template <DType kType>
ONMT_DEVICE std::uint32_t find_cutoff(const SampleArgs& args, const LogitRow<kType>& row,
                                      const Nucleus& nucleus, ReduceSlots& slots,
                                      Histogram& histogram) {
  constexpr float kWholeMass = 1U << 31;
  constexpr std::uint32_t kNever = 0xFFFFFFFFU;
  constexpr int kPasses = kType == DType::kF32 ? 3 : 2;
  const bool by_mass = args.top_p > 0 && args.top_p < 1;
  if (!by_mass && args.top_k == 0) return 0;
  Amount wanted = {kNever, args.top_k > 0 ? static_cast<std::uint32_t>(args.top_k) : kNever};
  float unit = 0;
  if (by_mass) {
    const float2 all = nucleus.measure(row, first_col(), row.classes(), col_step());
    unit = kWholeMass / block_reduce(all.x, Sum(), slots);
    wanted.mass = max(static_cast<std::uint32_t>(args.top_p * kWholeMass), 1U);
  }
  std::uint32_t cutoff = 0;
  std::uint32_t settled = 0;  // a mask
#pragma unroll 1
  for (int pass = 1; pass <= kPasses; ++pass) {
    const int shift = max(32 - pass * Histogram::kBits, 0);
    for (int bin = thread_index(); bin < Histogram::kBins; bin += block_threads()) {
      histogram.bins[bin] = {0, 0};
    }
    sync_block();
#pragma unroll 1
    for (int col = first_col(); col < row.classes(); col += col_step()) {
      const Octet logits = row.octet(col);
      ONMT_EACH_OF_8(i) {
        const std::uint32_t key = rank_key(logits[i]);
        if (!nucleus.holds(logits[i]) || (key & settled) != cutoff) continue;
        Amount& bin = histogram.bins[(key >> shift) % Histogram::kBins];
        const float mass = by_mass ? fminf(nucleus.mass(logits[i]) * unit + 0.5F, kWholeMass) : 0;
        if (mass >= 1) add_to_shared(&bin.mass, static_cast<std::uint32_t>(mass));
        if (args.top_k > 0) add_to_shared(&bin.count, 1);
      }
    }
    sync_block();
    if (warp_index() == 0) {
      const auto bin = static_cast<std::uint32_t>(histogram.find_bin(wanted));
      if (thread_index() == 0) histogram.cutoff = cutoff | bin << shift;
    }
    sync_block();
    cutoff = histogram.cutoff;
    settled = kNever << shift;
  }
  return cutoff;
}

// The first of the ids from `col` to `end` at which the running mass exceeds `goal`, or else the
// last that has any.
template <DType kType>
ONMT_DEVICE int walk_to(float goal, const Nucleus& nucleus, const LogitRow<kType>& row, int col,
                        int end) {
  int chosen = -1;
  for (; col < end && goal >= 0; col += kOctet) {
    const Octet logits = row.octet(col);
    ONMT_EACH_OF_8(i) {
      const float mass = nucleus.holds(logits[i]) ? nucleus.mass(logits[i]) : 0.0F;
      if (goal >= 0 && mass > 0) {
        chosen = col + i;
        goal -= mass;
      }
    }
  }
  return chosen;
}

struct SampleShared {
  ReduceSlots slots;
  float masses[kSearchThreads];
  Histogram histogram;
};

// For the draw, each thread weighs a run of neighbouring ids, and thread 0 walks the runs.
template <DType kType>
ONMT_KERNEL(kSearchThreads, 2)
sample_kernel(SampleArgs args) {
  auto& shared = shared_memory<SampleShared>();
  const LogitRow<kType> row(args.scores, shared.slots);
  int chosen = row.forced_id();
  if (chosen < 0) {
    Nucleus nucleus = {block_reduce(row.own_best().logit, Max(), shared.slots),
                       args.scores.logit_scale * kLog2E / args.temperature, 0};
    nucleus.cutoff = find_cutoff(args, row, nucleus, shared.slots, shared.histogram);
    const int run_cols = ceil_div(row.classes(), col_step()) * kOctet;
    const auto run_end = [&](int run) { return min((run + 1) * run_cols, row.classes()); };
    const float mass =
        nucleus.measure(row, thread_index() * run_cols, run_end(thread_index()), kOctet).x;
    shared.masses[thread_index()] = mass;
    float goal = args.uniforms[block_x()] * block_reduce(mass, Sum(), shared.slots);
    sync_block();
    if (thread_index() != 0) return;
    int run = 0;
    float goal_in_run = 0;
    for (int next = 0; next < block_threads() && goal >= 0; ++next) {
      if (shared.masses[next] == 0) continue;
      run = next;
      goal_in_run = goal;
      goal -= shared.masses[next];
    }
    chosen = walk_to(goal_in_run, nucleus, row, run * run_cols, run_end(run));
  }
  if (thread_index() == 0)
    row.report(row.candidate(chosen), args.ids + block_x(), args.log_probs + block_x());
}

Geometry block_per_row(const TokenScores& scores, std::size_t shared_bytes) {
  const int threads =
      round_up(ceil_div(scores.classes, kSearchOctetsPerThread * kOctet), kWarpSize);
  return {dim3(scores.logits.rows), std::min(threads, kSearchThreads), shared_bytes};
}

}  // namespace

void top_k(const TopKArgs& args, cudaStream_t stream) {
  launch("top_k", ONMT_FOR_DTYPE(top_k_kernel, args.scores.logits.dtype),
         block_per_row(args.scores, sizeof(ReduceSlots)), stream, args);
}

void sample(const SampleArgs& args, cudaStream_t stream) {
  launch("sample", ONMT_FOR_DTYPE(sample_kernel, args.scores.logits.dtype),
         block_per_row(args.scores, sizeof(SampleShared)), stream, args);
}

}  // namespace onmt::kernels
