// Top-k and sampling over rows of logits.
#include "backend/cpu/simd/ops.h"
#include "backend/cpu/simd/softmax.h"

ONMT_SIMD_BEGIN
namespace {

// Up to this many best candidates are kept sorted by insertion.
constexpr int kMostInserted = 16;

// One row's distribution. Making it overwrites banned logits with minus infinity.
class Candidates {
 public:
  Candidates(const TokenScores& scores, int row)
      : logits_(scores.logits.row<float>(row)),
        classes_(scores.classes),
        scale_(scores.logit_scale),
        forced_(scores.forced_ids == nullptr ? -1 : scores.forced_ids[row]),
        words_(scores.words == nullptr ? nullptr : scores.words + scores.first_words[row]) {
    // A shortlist is padded to the longest in its batch, which must not change the order of adding.
    while (words_ != nullptr && classes_ > 1 && logits_[classes_ - 1] == -kInfinity) --classes_;
    Vec maxima[kChains];
    lane_maxima(logits_, classes_, maxima);
    ONMT_UNROLL for (int i = 0; i < kChains; ++i) store(maxima[i], lane_maxima_ + i * kLanes);
    max_ = max_of(maxima);
    log_sum_ = std::log(
        sum_exponentials(logits_, classes_, max_, scale_, nullptr, logits_ + scores.logits.stride));
    if (forced_ >= 0 || scores.ban_offsets == nullptr) return;
    bans_ = scores.ban_offsets[row + 1] - scores.ban_offsets[row];
    for (int ban = scores.ban_offsets[row]; ban < scores.ban_offsets[row + 1]; ++ban) {
      logits_[scores.banned_ids[ban]] = -kInfinity;
    }
  }

  float log_prob(int id) const {
    if (std::isnan(log_sum_)) return log_sum_;
    if (id < 0) return -kInfinity;
    return (logits_[id] - max_) * scale_ - log_sum_;
  }

  int word(int id) const { return id < 0 || words_ == nullptr ? id : words_[id]; }

  // Writes the ids of the best k, then -1 for places that are left. `best` is room for k values.
  void select(int k, std::int32_t* ids, float* best, Scratch& scratch) const {
    std::fill_n(ids, k, -1);
    std::fill_n(best, k, -kInfinity);
    if (forced_ >= 0) {
      ids[0] = forced_;
      return;
    }
    if (k > kMostInserted) return select_many(k, ids, scratch);
    const float* const logits = logits_;
    float bar = below_best(k);
    const auto offer = [&](int first, int end) {
      for (int id = first; id < end; ++id) {
        if (!(logits[id] > bar)) continue;
        int place = k - 1;
        for (; place > 0 && logits[id] > best[place - 1]; --place) {
          best[place] = best[place - 1];
          ids[place] = ids[place - 1];
        }
        best[place] = logits[id];
        ids[place] = id;
        bar = std::max(bar, best[k - 1]);
      }
    };
    int id = 0;
    for (; id + kChains * kLanes <= classes_; id += kChains * kLanes) {
      const Vec larger =
          hn::Max(hn::Max(load(logits + id), load(logits + id + kLanes)),
                  hn::Max(load(logits + id + 2 * kLanes), load(logits + id + 3 * kLanes)));
      if (!hn::AllFalse(kFloats, larger > splat(bar))) offer(id, id + kChains * kLanes);
    }
    offer(id, classes_);
  }

  // Returns -1 if there is no candidate.
  int draw(const SampleArgs& args, float uniform, Scratch& scratch) const {
    if (forced_ >= 0) return forced_;
    const float max = row_max(logits_, classes_);
    if (!(max > -kInfinity)) return -1;
    float* mass = scratch.take(round_up(classes_, kLanes));
    const float total = sum_exponentials(logits_, classes_, max, scale_ / args.temperature, mass);
    const float floor = lowest_kept(args, mass, total, scratch);
    double kept = 0;
    for (int id = 0; id < classes_; ++id) kept += logits_[id] >= floor ? mass[id] : 0;
    double running = 0;
    int chosen = -1;
    for (int id = 0; id < classes_ && running <= uniform * kept; ++id) {
      if (logits_[id] >= floor && mass[id] > 0) {
        running += mass[id];
        chosen = id;
      }
    }
    return chosen;
  }

 private:
  // A lower bound on the best k logits. The lanes' maxima are distinct logits, of which at most the
  // number of bans are lost. Few other logits pass the bound, so few have to be ranked.
  float below_best(int k) const {
    Vec left[kChains];
    ONMT_UNROLL for (int i = 0; i < kChains; ++i) left[i] = load(lane_maxima_ + i * kLanes);
    if (k + bans_ > kChains * kLanes) return -kInfinity;
    for (int rank = 1; rank < k + bans_; ++rank) {
      const Vec max = splat(max_of(left));
      ONMT_UNROLL for (Vec& each : left) each = hn::IfThenElse(each < max, each, splat(-kInfinity));
    }
    // A margin is subtracted, since the next lower float may be a denormal that counts as zero.
    const float lowest = max_of(left);
    return std::isfinite(lowest) ? lowest - 1e-6F * (1 + std::abs(lowest)) : -kInfinity;
  }

  // Candidates gather in a buffer, which is cut back to the best k whenever it is full.
  void select_many(int k, std::int32_t* ids, Scratch& scratch) const {
    struct Entry {
      float logit;
      std::int32_t id;
    };
    const auto better = [](const Entry& a, const Entry& b) {
      return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
    };
    auto* kept = scratch.take<Entry>(2 * static_cast<std::size_t>(k));
    int count = 0;
    float floor = -kInfinity;
    for (int id = 0; id < classes_; ++id) {
      if (!(logits_[id] > floor)) continue;
      kept[count++] = {logits_[id], id};
      if (count < 2 * k) continue;
      std::nth_element(kept, kept + k - 1, kept + count, better);
      count = k;
      floor = kept[k - 1].logit;
    }
    std::sort(kept, kept + count, better);
    for (int place = 0; place < std::min(count, k); ++place) ids[place] = kept[place].id;
  }

  // The lowest logit that top_k and top_p let through.
  float lowest_kept(const SampleArgs& args, const float* mass, float total,
                    Scratch& scratch) const {
    const bool nucleus = args.top_p > 0 && args.top_p < 1;
    const int limit = args.top_k > 0 ? std::min(args.top_k, classes_) : classes_;
    if (!nucleus && limit == classes_) return -kInfinity;
    // Candidates lighter than this hold less than 1 - top_p together, so they need no ranking.
    const float light = nucleus ? (1 - args.top_p) * total / static_cast<float>(classes_) / 2 : 0;
    auto* ids = scratch.take<std::int32_t>(classes_);
    std::int32_t* end = ids;
    for (int id = 0; id < classes_; ++id) {
      if (mass[id] > light) *end++ = id;
    }
    const auto worse = [this](int a, int b) { return logits_[a] < logits_[b]; };
    std::make_heap(ids, end, worse);
    float lowest = -kInfinity;
    double reached = 0;
    for (int rank = 0; rank < limit && end != ids; ++rank) {
      lowest = logits_[ids[0]];
      reached += mass[ids[0]];
      if (nucleus && reached >= double{args.top_p} * total) break;
      std::pop_heap(ids, end--, worse);
    }
    return lowest;
  }

  float* logits_;
  int classes_;
  float scale_;
  int forced_;
  const std::int32_t* words_;
  int bans_ = 0;
  float max_;
  float log_sum_;
  float lane_maxima_[kChains * kLanes];  // before the bans
};

void choose_best(const TopKArgs& args, std::ptrdiff_t row, Scratch& scratch) {
  const Candidates candidates(args.scores, static_cast<int>(row));
  std::int32_t* ids = args.ids + row * args.k;
  float* log_probs = args.log_probs + row * args.k;
  candidates.select(args.k, ids, log_probs, scratch);
  for (int place = 0; place < args.k; ++place) {
    log_probs[place] = candidates.log_prob(ids[place]);
    ids[place] = candidates.word(ids[place]);
  }
}

}  // namespace

void run(Context& context, const TopKArgs& args) {
  const TokenScores& scores = args.scores;
  context.for_ranges(scores.logits.rows, scores.classes,
                     [&](Range rows, Scratch& scratch) HWY_ATTR {
                       for (int row = rows.first; row < rows.end; ++row) {
                         scratch.reset();
                         choose_best(args, row, scratch);
                       }
                     });
}

void run(Context& context, const SampleArgs& args) {
  context.run(args.scores.logits.rows, [&](int row, Scratch& scratch) HWY_ATTR {
    const Candidates candidates(args.scores, row);
    const int id = candidates.draw(args, args.uniforms[row], scratch);
    args.ids[row] = candidates.word(id);
    args.log_probs[row] = candidates.log_prob(id);
  });
}

ONMT_SIMD_END
