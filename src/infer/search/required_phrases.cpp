// The constraint that given phrases appear in a translation.
#include <algorithm>
#include <utility>

#include "onmt/infer/constraint.h"

namespace onmt {
namespace {

// The state has, for each phrase, the number of its tokens with which the beam ends. Once that is
// all of them, it stays so.
class RequiredPhrases final : public Constraint {
 public:
  explicit RequiredPhrases(std::vector<TokenIds> phrases) : phrases_(std::move(phrases)) {}

  void apply(const BeamView& beam, TokenRules& rules) const override {
    const int nearest = nearest_missing(beam.state);
    if (nearest < 0) return;
    rules.holds_end = true;
    int missing_tokens = 0;
    for (int i = 0; i < count(); ++i) {
      if (is_met(i, beam.state)) continue;
      rules.proposed.push_back(phrases_[i][beam.state[i]]);
      missing_tokens += static_cast<int>(phrases_[i].size());
    }
    // From here on there are just enough steps for the missing phrases and the end token.
    if (beam.steps_left <= missing_tokens + 1) {
      rules.forced = phrases_[nearest][beam.state[nearest]];
    }
  }

  TokenIds tokens() const override {
    TokenIds all;
    for (const TokenIds& phrase : phrases_) all.insert(all.end(), phrase.begin(), phrase.end());
    return all;
  }

  ConstraintState start() const override { return ConstraintState(phrases_.size()); }

  void advance(std::span<const TokenId> ids, ConstraintState& state) const override {
    for (int i = 0; i < count(); ++i) {
      if (is_met(i, state)) continue;
      const std::span<const TokenId> phrase = phrases_[i];
      std::int32_t matched = state[i] + 1;
      while (!std::ranges::equal(phrase.first(matched), ids.last(matched))) --matched;
      state[i] = matched;
    }
  }

  int progress(const ConstraintState& state) const override {
    const int nearest = nearest_missing(state);
    int tokens = nearest < 0 ? 0 : state[nearest];
    for (int i = 0; i < count(); ++i) tokens += is_met(i, state) ? state[i] : 0;
    return tokens;
  }

 private:
  int count() const { return static_cast<int>(phrases_.size()); }
  bool is_met(int phrase, const ConstraintState& state) const {
    return state[phrase] == std::ssize(phrases_[phrase]);
  }

  // The missing phrase of which the beam has the most tokens; -1 if none is missing.
  int nearest_missing(const ConstraintState& state) const {
    int nearest = -1;
    for (int i = 0; i < count(); ++i) {
      if (!is_met(i, state) && (nearest < 0 || state[i] > state[nearest])) nearest = i;
    }
    return nearest;
  }

  std::vector<TokenIds> phrases_;
};

}  // namespace

std::shared_ptr<const Constraint> require_phrases(std::vector<TokenIds> phrases) {
  return std::make_shared<RequiredPhrases>(std::move(phrases));
}

}  // namespace onmt
