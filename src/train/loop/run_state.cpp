// What a checkpoint keeps, beside tensors, for an exact resume.
#include "train/loop/run_state.h"

#include <nlohmann/json.hpp>

#include "onmt/base/error.h"

namespace onmt {

// The field names are part of the checkpoint format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LossTotals, smoothed_loss, loss, correct, tokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(OptimizerState, loss_scale, applied_updates,
                                                clean_streak, skipped_updates, skipped_streak)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Statistics, loss, sentences, source_tokens,
                                                target_tokens, batches, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Patience, best, best_step, worse, stalled)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(BestModel, step, scores)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TimePlan, seconds, given_steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Rewarming, step, factor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(
    RunState, cursor, epochs, corpus, validation, origins, inherited_optimizer, optimizer,
    rate_factor, rollbacks, window, whole_run, patience, best, validated_step, seconds, jobs,
    devices, checked_cards, flop, flop_from_step, time_plan, cooldown_factor, rewarming,
    before_training, validation_seconds, first_xent, last_xent, exploded_since)

Statistics& Statistics::operator+=(const Statistics& other) {
  loss.smoothed_loss += other.loss.smoothed_loss;
  loss.loss += other.loss.loss;
  loss.correct += other.loss.correct;
  loss.tokens += other.loss.tokens;
  sentences += other.sentences;
  source_tokens += other.source_tokens;
  target_tokens += other.target_tokens;
  batches += other.batches;
  seconds += other.seconds;
  return *this;
}

std::string RunState::to_json() const {
  return nlohmann::json(*this).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

RunState RunState::from_json(const std::string& text, const std::string& file) {
  if (text.empty()) return {};
  try {
    return nlohmann::json::parse(text).get<RunState>();
  } catch (const nlohmann::json::exception& failure) {
    throw UserError(file + " has an unreadable training state: " + failure.what());
  }
}

}  // namespace onmt
