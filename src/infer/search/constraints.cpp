// The making of a sentence's constraints, and those that depend on the step alone.
#include "infer/search/constraints.h"

#include <utility>

namespace onmt {
namespace {

class ForcedPrefix final : public Constraint {
 public:
  explicit ForcedPrefix(TokenIds ids) : ids_(std::move(ids)) {}

  void apply(const BeamView& beam, TokenRules& rules) const override {
    if (beam.step < std::ssize(ids_)) rules.forced = ids_[beam.step];
  }
  bool reads_beams() const override { return false; }
  TokenIds tokens() const override { return ids_; }

 private:
  TokenIds ids_;
};

class BannedTokens final : public Constraint {
 public:
  explicit BannedTokens(TokenIds ids) : ids_(std::move(ids)) {}

  void apply(const BeamView& /*beam*/, TokenRules& rules) const override {
    rules.banned.insert(rules.banned.end(), ids_.begin(), ids_.end());
  }
  bool reads_beams() const override { return false; }

 private:
  TokenIds ids_;
};

class MinimumLength final : public Constraint {
 public:
  explicit MinimumLength(int length) : length_(length) {}

  void apply(const BeamView& beam, TokenRules& rules) const override {
    if (beam.step < length_) rules.holds_end = true;
  }
  bool reads_beams() const override { return false; }

 private:
  int length_;
};

}  // namespace

std::shared_ptr<const Constraint> forced_prefix(const ConstraintInputs& inputs) {
  if (inputs.request.target.empty()) return nullptr;
  return std::make_shared<ForcedPrefix>(inputs.request.target);
}

std::shared_ptr<const Constraint> banned_tokens(const ConstraintInputs& inputs) {
  const SpecialIds& special = inputs.codec.special_ids();
  TokenIds ids = special.never_emit;
  if (inputs.options.ban_unk_token && special.unknown.target != kNoToken) {
    ids.push_back(special.unknown.target);
  }
  if (ids.empty()) return nullptr;
  return std::make_shared<BannedTokens>(std::move(ids));
}

// A forced prefix does not count towards the minimum.
std::shared_ptr<const Constraint> minimum_length(const ConstraintInputs& inputs) {
  if (inputs.options.min_length == 0) return nullptr;
  return std::make_shared<MinimumLength>(inputs.options.min_length +
                                         static_cast<int>(inputs.request.target.size()));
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
