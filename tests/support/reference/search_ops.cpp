// The reference for the output layer of a shortlist, top-k and sampling.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/reference/dense.h"
#include "support/reference/reference_backend.h"

namespace onmt::reference {
namespace {

struct Candidate {
  int id = -1;
  double log_prob = -std::numeric_limits<double>::infinity();
};

bool is_banned(const TokenScores& scores, int row, int id) {
  if (scores.ban_offsets == nullptr) return false;
  const std::int32_t* end = scores.banned_ids + scores.ban_offsets[row + 1];
  return std::find(scores.banned_ids + scores.ban_offsets[row], end, id) != end;
}

std::vector<Candidate> ranked_candidates(const TokenScores& scores, int row) {
  Dense logits = load(scores.logits.row_range(row, 1));
  for (double& logit : logits.values) logit *= scores.logit_scale;
  const double normaliser = log_sum_exp(logits, 0, scores.classes);
  if (std::isnan(normaliser)) return {{-1, normaliser}};
  const int forced = scores.forced_ids != nullptr ? scores.forced_ids[row] : -1;
  std::vector<Candidate> candidates;
  for (int id = 0; id < scores.classes; ++id) {
    if (forced >= 0 ? id == forced : !is_banned(scores, row, id) && !std::isinf(logits(0, id))) {
      candidates.push_back({id, logits(0, id) - normaliser});
    }
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.log_prob > b.log_prob; });
  return candidates;
}

Candidate draw(const SampleArgs& args, std::vector<Candidate> candidates, double uniform) {
  if (candidates.empty()) return {};
  const double best = candidates.front().log_prob;
  const auto mass = [&](const Candidate& candidate) {
    return std::exp((candidate.log_prob - best) / args.temperature);
  };
  // The first place at which the running mass exceeds `share` of the total.
  const auto place_of = [&](double share) {
    double left = 0;
    for (const Candidate& candidate : candidates) left += share * mass(candidate);
    std::size_t place = 0;
    for (; place + 1 < candidates.size(); ++place) {
      left -= mass(candidates[place]);
      if (left < 0) break;
    }
    return place;
  };
  std::size_t last = args.top_p > 0 ? place_of(args.top_p) : candidates.size() - 1;
  if (args.top_k > 0) last = std::min<std::size_t>(last, args.top_k - 1);
  const double lowest = candidates[last].log_prob;
  std::erase_if(candidates, [&](const Candidate& other) { return other.log_prob < lowest; });
  std::sort(candidates.begin(), candidates.end(),
            [](const Candidate& a, const Candidate& b) { return a.id < b.id; });
  return candidates[place_of(uniform)];
}

int word_of(const TokenScores& scores, int row, int id) {
  return id < 0 || scores.words == nullptr ? id : scores.words[scores.first_words[row] + id];
}

}  // namespace

void ReferenceBackend::shortlist_logits(const ShortlistLogitsArgs& args) {
  const Dense hidden = load(args.hidden);
  const Dense weight = load(args.weight);
  const Dense bias = args.bias ? load(args.bias) : Dense(1, args.weight.rows);
  Dense out = args.accumulate ? load(args.out) : Dense(args.out.rows, args.out.cols);
  for (int row = 0; row < args.out.rows; ++row) {
    for (int col = 0; col < args.out.cols; ++col) {
      if (col >= args.word_counts[row]) {
        out(row, col) = -std::numeric_limits<double>::infinity();
        continue;
      }
      const int word = args.words[args.first_words[row] + col];
      out(row, col) += bias(0, word);
      for (int i = 0; i < args.hidden.cols; ++i) out(row, col) += hidden(row, i) * weight(word, i);
    }
  }
  store(out, args.out);
}

void ReferenceBackend::top_k(const TopKArgs& args) {
  for (int row = 0; row < args.scores.logits.rows; ++row) {
    std::vector<Candidate> best = ranked_candidates(args.scores, row);
    best.resize(args.k);
    for (int place = 0; place < args.k; ++place) {
      args.ids[row * args.k + place] = word_of(args.scores, row, best[place].id);
      args.log_probs[row * args.k + place] = static_cast<float>(best[place].log_prob);
    }
  }
}

void ReferenceBackend::sample(const SampleArgs& args) {
  for (int row = 0; row < args.scores.logits.rows; ++row) {
    const Candidate drawn = draw(args, ranked_candidates(args.scores, row), args.uniforms[row]);
    args.ids[row] = word_of(args.scores, row, drawn.id);
    args.log_probs[row] = static_cast<float>(drawn.log_prob);
  }
}

}  // namespace onmt::reference
