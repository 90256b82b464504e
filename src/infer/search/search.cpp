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
constexpr double kWorstScore = -std::numeric_limits<double>::infinity();

// The steps that are left to the model's own choice.
int free_steps(const SearchOptions& options, std::size_t source_tokens) {
  double limit = options.max_length;
  if (options.max_length_ratio > 0) {
    const auto tokens = static_cast<double>(source_tokens);
    limit = std::min(limit, options.max_length_ratio * tokens + kLengthAllowance);
  }
  return std::max(static_cast<int>(limit), options.min_length);
}

}  // namespace

Search::Search(Request request, const SearchOptions& options, const AttentionWanted& wanted,
               const TextCodec& codec, int positions)
    : request_(std::move(request)),
      options_(options),
      wanted_(wanted),
      codec_(codec),
      end_id_(codec.special_ids().target_end),
      rules_({request_, options_, codec}),
      step_limit_(std::min(positions,
                           free_steps(options_, request_.source.size()) + rules_.added_tokens())),
      random_(options_.seed, "sampling", request_.number) {
  wanted_.alignment |= request_.aligned;
  const int words = codec.vocabulary(Side::kSource).size();
  const auto is_word = [words](TokenId id) { return id >= 0 && id < words; };
  const auto refuse_if = [](bool wrong, const char* message) {
    if (wrong) throw UserError(message);
  };
  refuse_if(request_.source.empty(), "the source has no tokens");
  refuse_if(std::ssize(request_.source) > positions, "the source is too long for the model");
  refuse_if(!std::ranges::all_of(request_.source, is_word),
            "a source id is outside the vocabulary");
  refuse_if(options_.n_best < 1 || options_.beam_size < 1 || step_limit_ < 1,
            "-n_best, -beam_size and -max_length must be at least 1");
}

bool Search::needs(Probe probe) const {
  if (probe == kAlignmentProbe) return wanted_.alignment;
  return wanted_.last_layer || options_.coverage_penalty != CoveragePenalty::kNone;
}

bool Search::needs_host_each_step() const {
  return rules_.reads_beams() || needs(kLastLayerProbe) || needs(kAlignmentProbe);
}

void Search::start() {
  steps_ = 0;
  tree_ = {};
  attention_ = {};
  endings_.clear();
  best_score_per_token_ = kWorstScore;
  live_.assign(options_.beam_size, {});
  next_.resize(options_.beam_size);
  live_count_ = options_.samples() ? options_.beam_size : 1;
  for (std::size_t i = 0; i < live_count_; ++i) {
    live_[i].node = tree_.add(BeamTree::kNoNode, codec_.special_ids().decoder_start);
    live_[i].constraints = rules_.start();
  }
}

void Search::stop(std::vector<std::int32_t>& freed) {
  for (const BeamState& beam : live()) tree_.release(beam.node, freed);
  live_count_ = 0;
}

const TokenRules& Search::rules(int ahead, int beam) {
  if (ahead > 0 || beam >= std::ssize(live())) return rules_.for_step(steps_ + ahead, step_limit_);
  return rules_.for_beam(steps_, step_limit_, !live_[beam].has_text, live_[beam].constraints);
}

float Search::uniform(int ahead, int beam) {
  constexpr int kFloatBits = std::numeric_limits<float>::digits;
  const int index = (steps_ + ahead) * options_.beam_size + beam;
  while (std::ssize(uniforms_) <= index) {
    uniforms_.push_back(
        std::ldexp(static_cast<float>(random_.bits() >> (32 - kFloatBits)), -kFloatBits));
  }
  return uniforms_[index];
}

void Search::advance(const StepOutput& output, int first_row, std::vector<std::int32_t>& freed) {
  for (std::size_t beam = 0; beam < live_count_; ++beam) {
    if (!std::isnan(output.log_probs[(first_row + beam) * output.per_row])) continue;
    endings_.clear();
    return stop(freed);
  }
  ++steps_;
  length_penalty_ = length_penalty();
  absorb_attention(output, first_row);
  list_candidates(output, first_row);

  const std::size_t ended_before = endings_.size();
  for (const Candidate& candidate : candidates_) {
    if (ends(candidate)) finish(candidate);
  }
  // If every token is banned, the beams end as they are.
  for (int beam = 0; candidates_.empty() && beam < std::ssize(live()); ++beam) {
    finish({beam, 0, kNoToken, 0, live_[beam].log_prob / length_penalty_});
  }
  std::size_t survivors = 0;
  if (endings_.size() == ended_before || (!candidates_.empty() && !is_settled())) {
    for (const Candidate& candidate : candidates_) {
      if (!ends(candidate)) extend(candidate, next_[survivors++]);
    }
  }
  stop(freed);
  std::swap(live_, next_);
  live_count_ = survivors;
}

bool Search::was_followed(const StepOutput& output, int first_row) const {
  for (std::size_t i = 0; i < live_count_; ++i) {
    const BeamState& beam = live_[i];
    if (!beam.has_text || beam.parent != output.parents[first_row + i] ||
        tree_.id(beam.node) != output.next_ids[first_row + i]) {
      return false;
    }
  }
  return live_count_ > 0;
}

// Every node is fed once, in the order of their numbers, so its attention can be appended.
void Search::absorb_attention(const StepOutput& output, int first_row) {
  const std::size_t tokens = request_.source.size();
  for (std::size_t beam = 0; beam < live_count_; ++beam) {
    const auto weights = [&](Probe probe) {
      return std::span(output.attention[probe] + (first_row + beam) * output.attention_stride,
                       tokens);
    };
    const auto keep = [&](Probe probe) {
      std::ranges::copy(weights(probe), std::back_inserter(attention_[probe]));
    };
    if (wanted_.last_layer) keep(kLastLayerProbe);
    if (wanted_.alignment) keep(kAlignmentProbe);
    if (options_.coverage_penalty == CoveragePenalty::kNone) continue;
    std::vector<float>& coverage = live_[beam].coverage;
    coverage.resize(tokens);
    std::ranges::transform(coverage, weights(kLastLayerProbe), coverage.begin(), std::plus{});
  }
}

// Samples keep one candidate each. Beams keep the best `beam_size` of all, best first, by merging
// their sorted offers. Among equal scores the earlier beam wins, as on the device.
void Search::list_candidates(const StepOutput& output, int first_row) {
  const int offers = choices();
  const bool tempered = options_.samples() && options_.random_sampling_temp > 0;
  const bool steered = options_.stepwise_penalty && steps_ > 1;
  // Fills in the offer that `candidate` names by parent and place. False if there is none.
  const auto read_offer = [&](Candidate& candidate) {
    const int at = (first_row + candidate.parent) * output.per_row + candidate.place;
    if (candidate.place == offers || output.ids[at] < 0) return false;
    const BeamState& beam = live_[candidate.parent];
    const double log_prob = output.log_probs[at];
    candidate.id = output.ids[at];
    candidate.log_prob =
        beam.log_prob + (tempered ? log_prob / options_.random_sampling_temp : log_prob);
    candidate.score =
        (candidate.log_prob - (steered ? coverage_penalty(beam) : 0)) / length_penalty_;
    return true;
  };
  candidates_.clear();
  best_offers_.clear();
  std::vector<Candidate>& first_offers = offers == 1 ? candidates_ : best_offers_;
  for (int parent = 0; parent < std::ssize(live()); ++parent) {
    first_offers.emplace_back().parent = parent;
    if (!read_offer(first_offers.back())) first_offers.pop_back();
  }
  // This scan compiles without branches. A heap's branches are mispredicted half of the time.
  while (!best_offers_.empty() && std::ssize(candidates_) < options_.beam_size) {
    std::ptrdiff_t best = 0;
    double best_score = kWorstScore;
    for (std::ptrdiff_t i = 0; i < std::ssize(best_offers_); ++i) {
      best += (i - best) * static_cast<int>(best_offers_[i].score > best_score);
      best_score = std::max(best_score, best_offers_[i].score);
    }
    candidates_.push_back(best_offers_[best]);
    ++best_offers_[best].place;
    if (!read_offer(best_offers_[best])) best_offers_.erase(best_offers_.begin() + best);
  }
}

bool Search::ends(const Candidate& candidate) const {
  return candidate.id == end_id_ || steps_ == step_limit_;
}

void Search::extend(const Candidate& candidate, BeamState& beam) {
  const BeamState& parent = live_[candidate.parent];
  beam.node = tree_.add(parent.node, candidate.id);
  beam.parent = candidate.parent;
  beam.log_prob = candidate.log_prob;
  beam.has_text = parent.has_text;
  if (!parent.coverage.empty()) beam.coverage = parent.coverage;
  if (rules_.reads_beams()) {
    beam.constraints = parent.constraints;
    rules_.advance(candidate.id, beam.constraints);
  }
  if (beam.has_text) return;
  TokenIds ids(steps_);
  tree_.write_ids(beam.node, ids);
  beam.has_text = !is_blank(codec_.decode(ids));
}

double Search::final_score(const Candidate& candidate) const {
  return candidate.score -
         (options_.stepwise_penalty ? 0 : coverage_penalty(live_[candidate.parent]));
}

void Search::finish(const Candidate& candidate) {
  const double score = final_score(candidate);
  endings_.push_back({live_[candidate.parent].node, steps_ - 1, candidate.id, score});
  best_score_per_token_ = std::max(best_score_per_token_, score / (steps_ + 2));
}

// After a step in which some ended: whether the other candidates are not worth following.
bool Search::is_settled() const {
  const double wanted =
      std::max<double>(options_.n_best, options_.beam_patience * options_.beam_size);
  if (options_.samples() || static_cast<double>(endings_.size()) < wanted) return false;
  const Candidate& best = candidates_.front();
  if (options_.ratio <= 0) return best.id == end_id_;
  const double longest = static_cast<double>(request_.source.size()) * options_.ratio;
  return final_score(best) / longest <= best_score_per_token_;
}

// Wu et al. 2016, section 7. The length counts the start token, as in OpenNMT-py.
double Search::length_penalty() const {
  if (options_.length_penalty == LengthPenalty::kNone) return 1;
  const double length = steps_ + 1;
  const double base = options_.length_penalty == LengthPenalty::kWu ? (5 + length) / 6 : length;
  return options_.alpha == 1 ? base : std::pow(base, options_.alpha);
}

double Search::coverage_penalty(const BeamState& beam) const {
  double sum = 0;
  for (const float covered : beam.coverage) {
    sum += options_.coverage_penalty == CoveragePenalty::kWu
               ? -std::log(std::clamp(covered, std::numeric_limits<float>::min(), 1.0F))
               : std::max(covered - 1, 0.0F);
  }
  return options_.beta * sum;
}

Hypothesis Search::to_hypothesis(const Ending& ending) const {
  Hypothesis hypothesis{TokenIds(ending.length), ending.score, ending.last_id != end_id_};
  tree_.write_ids(ending.node, hypothesis.ids);
  if (hypothesis.cut && ending.last_id != kNoToken) hypothesis.ids.push_back(ending.last_id);
  const std::size_t tokens = request_.source.size();
  for (const Probe probe : {kLastLayerProbe, kAlignmentProbe}) {
    if (attention_[probe].empty()) continue;
    auto& weights = probe == kLastLayerProbe ? hypothesis.attention : hypothesis.alignment;
    weights.resize((ending.length + 1) * tokens);
    for (int row = ending.length, node = ending.node; row >= 0; --row, node = tree_.parent(node)) {
      std::copy_n(&attention_[probe][node * tokens], tokens, &weights[row * tokens]);
    }
  }
  return hypothesis;
}

Hypotheses Search::take_best() {
  std::ranges::stable_sort(endings_, std::greater{}, &Ending::score);
  Hypotheses best;
  // Bans can leave fewer endings than lines to fill.
  for (int rank = 0; rank < options_.n_best && !endings_.empty(); ++rank) {
    best.push_back(to_hypothesis(endings_[std::min<std::size_t>(rank, endings_.size() - 1)]));
  }
  return best;
}

}  // namespace onmt
