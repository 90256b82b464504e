// All of one sentence's constraints and its shortlist, as the rules for each next token.
#include "infer/search/sentence_rules.h"

#include <algorithm>

#include "onmt/base/error.h"

namespace onmt {
namespace {

void clear(TokenRules& rules) {
  rules.forced = kNoToken;
  rules.holds_end = false;
  rules.banned.clear();
}

void apply(const Constraint& constraint, const BeamView& beam, TokenRules& rules) {
  const TokenId forced_earlier = rules.forced;
  constraint.apply(beam, rules);
  if (forced_earlier != kNoToken) rules.forced = forced_earlier;
}

}  // namespace

SentenceRules::SentenceRules(const ConstraintInputs& inputs)
    : end_id_(inputs.codec.special_ids().target_end),
      vocabulary_size_(inputs.codec.vocabulary(Side::kTarget).size()),
      shortlist_(inputs.request.shortlist) {
  TokenIds needed = {end_id_};
  for (const std::shared_ptr<const Constraint>& constraint : make_constraints(inputs)) {
    const TokenIds tokens = constraint->tokens();
    needed.insert(needed.end(), tokens.begin(), tokens.end());
    added_tokens_ += static_cast<int>(tokens.size());
    (constraint->reads_beams() ? by_beam_ : by_step_).push_back(constraint);
  }
  const auto is_word = [this](TokenId id) { return id >= 0 && id < vocabulary_size_; };
  if (!std::ranges::all_of(needed, is_word) || !std::ranges::all_of(shortlist_, is_word)) {
    throw UserError("a target id is outside the vocabulary");
  }
  if (shortlist_.empty()) return;
  if (!std::ranges::is_sorted(shortlist_)) std::ranges::sort(shortlist_);
  shortlist_.erase(std::unique(shortlist_.begin(), shortlist_.end()), shortlist_.end());
  for (const TokenId id : needed) {
    const auto place = std::ranges::lower_bound(shortlist_, id);
    if (place == shortlist_.end() || *place != id) shortlist_.insert(place, id);
  }
}

BeamConstraints SentenceRules::start() const {
  BeamConstraints beam;
  for (const auto& constraint : by_beam_) beam.states.push_back(constraint->start());
  return beam;
}

void SentenceRules::advance(TokenId id, BeamConstraints& beam) const {
  beam.ids.push_back(id);
  for (std::size_t i = 0; i < by_beam_.size(); ++i) by_beam_[i]->advance(beam.ids, beam.states[i]);
}

const TokenRules& SentenceRules::for_step(int step, int step_limit) {
  if (step == step_of_rules_) return step_rules_;
  step_of_rules_ = step;
  clear(step_rules_);
  const ConstraintState none;
  for (const auto& constraint : by_step_) {
    apply(*constraint, {step, step_limit - step, {}, none}, step_rules_);
  }
  to_columns(step_rules_);
  return step_rules_;
}

const TokenRules& SentenceRules::for_beam(int step, int step_limit, bool holds_end,
                                          const BeamConstraints& beam) {
  const TokenRules& common = for_step(step, step_limit);
  if (by_beam_.empty() && !holds_end) return common;
  TokenRules& rules = beam_rules_;
  clear(rules);
  rules.holds_end = holds_end;
  for (std::size_t i = 0; i < by_beam_.size(); ++i) {
    apply(*by_beam_[i], {step, step_limit - step, beam.ids, beam.states[i]}, rules);
  }
  to_columns(rules);
  if (common.forced != kNoToken) rules.forced = common.forced;
  rules.banned.insert(rules.banned.end(), common.banned.begin(), common.banned.end());
  return rules;
}

// kNoToken if the output layer has no such column.
TokenId SentenceRules::column_of(TokenId id) const {
  if (shortlist_.empty()) return id >= 0 && id < vocabulary_size_ ? id : kNoToken;
  const auto place = std::ranges::lower_bound(shortlist_, id);
  if (place == shortlist_.end() || *place != id) return kNoToken;
  return static_cast<TokenId>(place - shortlist_.begin());
}

void SentenceRules::to_columns(TokenRules& rules) const {
  if (rules.holds_end) rules.banned.push_back(end_id_);
  for (TokenId& id : rules.banned) id = column_of(id);
  std::erase(rules.banned, kNoToken);
  if (rules.forced == kNoToken) return;
  rules.forced = column_of(rules.forced);
  require(rules.forced != kNoToken, "a constraint forces a token that it did not declare");
}

}  // namespace onmt
