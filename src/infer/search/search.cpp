// One sentence's beam search or sampling, on the host.
#include "infer/search/search.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "onmt/base/error.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr int kLengthAllowance = 5;

bool contains_any(std::span<const TokenId> ids, const TokenIds& wanted) {
  return std::ranges::find_first_of(ids, wanted) != ids.end();
}

}  // namespace

SearchRules::SearchRules(const SearchOptions& search_options,
                         const AttentionWanted& attention_wanted, const TextCodec& text_codec,
                         int position_limit)
    : options(search_options),
      wanted(attention_wanted),
      codec(text_codec),
      positions(position_limit),
      always_banned(codec.special_ids().never_emit) {
  const TokenId unknown = codec.special_ids().unknown.target;
  if (options.ban_unk_token && unknown != kNoToken) always_banned.push_back(unknown);
  for (const std::string& token : options.ignore_when_blocking) {
    free_to_repeat.push_back(codec.vocabulary(Side::kTarget).find(token));
  }
}

int SearchRules::step_limit(const Request& request) const {
  double limit = options.max_length;
  if (options.max_length_ratio > 0) {
    const auto tokens = static_cast<double>(request.source.size());
    limit = std::min(limit, options.max_length_ratio * tokens + kLengthAllowance);
  }
  const int free_steps = std::max(static_cast<int>(limit), options.min_length);
  return std::min(positions, free_steps + static_cast<int>(request.target.size()));
}

bool SearchRules::needs(Probe probe) const {
  if (probe == kAlignmentProbe) return wanted.alignment;
  return wanted.last_layer || options.coverage_penalty != CoveragePenalty::kNone;
}

Search::Search(const SearchRules& rules, const Request& request)
    : rules_(rules),
      options_(rules.options),
      request_(request),
      random_(options_.seed, "sampling", request.number),
      step_limit_(rules.step_limit(request)),
      live_(options_.beam_size),
      next_(options_.beam_size),
      live_count_(options_.samples() ? options_.beam_size : 1),
      best_score_per_token_(-std::numeric_limits<double>::infinity()) {}

TokenId Search::forced_id(int ahead) const {
  const int step = steps_ + ahead;
  return step < std::ssize(request_.target) ? request_.target[step] : kNoToken;
}

void Search::append_bans(int ahead, const BeamState* path, TokenIds& bans) const {
  bans.insert(bans.end(), rules_.always_banned.begin(), rules_.always_banned.end());
  if ((path != nullptr && !path->has_text) ||
      steps_ + ahead < options_.min_length + std::ssize(request_.target)) {
    bans.push_back(rules_.codec.special_ids().target_end);
  }
  if (path == nullptr) return;
  const auto order = static_cast<std::size_t>(options_.block_ngram_repeat);
  const std::span<const TokenId> ids = path->ids;
  for (std::size_t start = 0; order > 0 && start + order <= ids.size(); ++start) {
    const auto ngram = ids.subspan(start, order);
    if (std::ranges::equal(ngram.first(order - 1), ids.last(order - 1)) &&
        !contains_any(ngram, rules_.free_to_repeat)) {
      bans.push_back(ngram.back());
    }
  }
}

float Search::uniform(int ahead, int path) {
  constexpr int kFloatBits = std::numeric_limits<float>::digits;
  const int index = (steps_ + ahead) * options_.beam_size + path;
  while (std::ssize(uniforms_) <= index) {
    uniforms_.push_back(
        std::ldexp(static_cast<float>(random_.bits() >> (32 - kFloatBits)), -kFloatBits));
  }
  return uniforms_[index];
}

void Search::advance(const StepOutput& choices, int first_row) {
  ++steps_;
  absorb_attention(choices, first_row);
  list_candidates(choices, first_row);
  if (candidates_.empty()) {
    for (const BeamState& path : live()) finish(path, kNoToken, path.log_prob / length_penalty());
  }
  std::size_t survivors = 0;
  for (const Candidate& candidate : candidates_) {
    if (candidate.id == rules_.codec.special_ids().target_end || steps_ == step_limit_) {
      finish(live_[candidate.parent], candidate.id, candidate.score);
    } else {
      extend(candidate, next_[survivors++]);
    }
  }
  if (survivors > 0 && survivors < candidates_.size() && is_settled(candidates_.front())) {
    survivors = 0;
  }
  std::swap(live_, next_);
  live_count_ = survivors;
}

bool Search::was_followed(const StepOutput& choices, int first_row) const {
  for (std::size_t i = 0; i < live_count_; ++i) {
    const BeamState& path = live_[i];
    if (!path.has_text || path.parent != choices.parents[first_row + i] ||
        path.ids.back() != choices.next_ids[first_row + i]) {
      return false;
    }
  }
  return live_count_ > 0;
}

void Search::absorb_attention(const StepOutput& choices, int first_row) {
  const std::size_t tokens = request_.source.size();
  std::ptrdiff_t row = first_row;
  for (BeamState& path : live()) {
    const auto weights = [&](Probe probe) {
      return std::span(choices.attention[probe] + row * choices.attention_stride, tokens);
    };
    const auto keep = [&](Probe probe) {
      std::ranges::copy(weights(probe), std::back_inserter(path.attention[probe]));
    };
    if (rules_.wanted.last_layer) keep(kLastLayerProbe);
    if (rules_.wanted.alignment) keep(kAlignmentProbe);
    if (options_.coverage_penalty != CoveragePenalty::kNone) {
      path.coverage.resize(tokens);
      std::ranges::transform(path.coverage, weights(kLastLayerProbe), path.coverage.begin(),
                             std::plus{});
    }
    ++row;
  }
}

// Samples keep one candidate each; beams keep the best `beam_size` of all, best first.
void Search::list_candidates(const StepOutput& choices, int first_row) {
  const bool tempered = options_.samples() && options_.random_sampling_temp > 0;
  const double temperature = tempered ? options_.random_sampling_temp : 1;
  const double divisor = length_penalty();
  candidates_.clear();
  for (int parent = 0; parent < static_cast<int>(live_count_); ++parent) {
    const BeamState& path = live_[parent];
    const double steering = options_.stepwise_penalty && steps_ > 1 ? coverage_penalty(path) : 0;
    const int first = (first_row + parent) * choices.per_row;
    for (int place = first; place < first + choices.per_row; ++place) {
      if (std::isnan(choices.log_probs[place])) {
        throw RunError("the model's scores are not numbers; try -precision fp32 or bf16");
      }
      if (choices.ids[place] < 0) break;
      const double log_prob = path.log_prob + choices.log_probs[place] / temperature;
      candidates_.push_back(
          {parent, choices.ids[place], log_prob, (log_prob - steering) / divisor});
    }
  }
  if (options_.samples()) return;
  const auto kept = std::min<std::ptrdiff_t>(options_.beam_size, std::ssize(candidates_));
  std::ranges::partial_sort(candidates_, candidates_.begin() + kept, {}, [](const Candidate& c) {
    return std::tuple(-c.score, c.parent, c.id);
  });
  candidates_.resize(kept);
}

void Search::extend(const Candidate& candidate, BeamState& path) const {
  path = live_[candidate.parent];
  path.ids.push_back(candidate.id);
  path.parent = candidate.parent;
  path.log_prob = candidate.log_prob;
  if (!path.has_text) path.has_text = !is_blank(rules_.codec.decode(path.ids));
}

void Search::finish(const BeamState& path, TokenId last_id, double score) {
  if (!options_.stepwise_penalty) score -= coverage_penalty(path);
  Hypothesis& hypothesis = finished_.emplace_back(
      Hypothesis{path.ids, score, last_id != rules_.codec.special_ids().target_end,
                 path.attention[kLastLayerProbe], path.attention[kAlignmentProbe]});
  if (hypothesis.cut && last_id != kNoToken) hypothesis.ids.push_back(last_id);
  best_score_per_token_ = std::max(best_score_per_token_, score / (steps_ + 2));
}

// Asked only on steps at which some candidates finish and some do not.
bool Search::is_settled(const Candidate& best) const {
  const double wanted =
      std::max<double>(options_.n_best, options_.beam_patience * options_.beam_size);
  if (options_.samples() || static_cast<double>(finished_.size()) < wanted) return false;
  if (options_.ratio <= 0) return best.id == rules_.codec.special_ids().target_end;
  const double score =
      best.score - (options_.stepwise_penalty ? 0 : coverage_penalty(live_[best.parent]));
  const double longest = static_cast<double>(request_.source.size()) * options_.ratio;
  return score / longest <= best_score_per_token_;
}

// Wu et al. 2016, section 7. The length counts the start token, as in OpenNMT-py.
double Search::length_penalty() const {
  if (options_.length_penalty == LengthPenalty::kNone) return 1;
  const double length = steps_ + 1;
  return std::pow(options_.length_penalty == LengthPenalty::kWu ? (5 + length) / 6 : length,
                  options_.alpha);
}

double Search::coverage_penalty(const BeamState& path) const {
  double sum = 0;
  for (const float covered : path.coverage) {
    sum += options_.coverage_penalty == CoveragePenalty::kWu
               ? -std::log(std::clamp(covered, std::numeric_limits<float>::min(), 1.0F))
               : std::max(covered - 1, 0.0F);
  }
  return options_.beta * sum;
}

Hypotheses Search::take_best() {
  std::ranges::stable_sort(finished_, std::greater{}, &Hypothesis::score);
  // Bans can leave fewer hypotheses than lines to fill.
  finished_.resize(options_.n_best, finished_.back());
  return std::move(finished_);
}

}  // namespace onmt
