// The making of a sentence's constraints, and the one that depends on the step alone.
#include "infer/search/constraints.h"

#include <algorithm>
#include <utility>

#include "onmt/text/hints.h"

namespace onmt {
namespace {

// A model that had lessons may give one of their tokens only where the source has it.
void ban_absent_taught_tokens(const TextCodec& codec, const TokenIds& source, TokenIds& banned) {
  for (const std::string& token : taught_tokens(codec.recipe().options.lessons)) {
    const TokenId id = codec.vocabulary(Side::kTarget).find(token);
    const TokenId in_source = codec.vocabulary(Side::kSource).find(token);
    if (id != kNoToken && std::ranges::count(source, in_source) == 0) banned.push_back(id);
  }
}

// A forced prefix, tokens that are always banned, and a minimum length, towards which the prefix
// does not count.
class StepRules final : public Constraint {
 public:
  explicit StepRules(const ConstraintInputs& inputs)
      : prefix_(inputs.request.target), banned_(inputs.codec.special_ids().never_emit) {
    const SearchOptions& options = inputs.options;
    const TokenId unknown = inputs.codec.special_ids().unknown.target;
    if (options.ban_unk_token && unknown != kNoToken) banned_.push_back(unknown);
    ban_absent_taught_tokens(inputs.codec, inputs.request.source, banned_);
    if (options.min_length != 0) first_end_ = options.min_length + std::ssize(prefix_);
  }

  void apply(const BeamView& beam, TokenRules& rules) const override {
    if (beam.step < std::ssize(prefix_)) rules.forced = prefix_[beam.step];
    rules.banned.insert(rules.banned.end(), banned_.begin(), banned_.end());
    if (beam.step < first_end_) rules.holds_end = true;
  }
  bool reads_beams() const override { return false; }
  TokenIds tokens() const override { return prefix_; }

 private:
  TokenIds prefix_, banned_;
  std::ptrdiff_t first_end_ = 0;  // the first step that may give the end token
};

}  // namespace

std::shared_ptr<const Constraint> step_rules(const ConstraintInputs& inputs) {
  return std::make_shared<StepRules>(inputs);
}

Constraints make_constraints(const ConstraintInputs& inputs) {
  Constraints constraints;
#define ONMT_MAKE_CONSTRAINT(name) constraints.push_back(name(inputs));
  ONMT_CONSTRAINTS(ONMT_MAKE_CONSTRAINT)
  const Constraints& own = inputs.request.constraints;
  constraints.insert(constraints.end(), own.begin(), own.end());
  std::erase(constraints, nullptr);
  return constraints;
}

}  // namespace onmt
