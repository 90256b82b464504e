// All of one sentence's constraints and its shortlist, as the rules for each next token.
#pragma once

#include <span>
#include <vector>

#include "infer/search/constraints.h"

namespace onmt {

// What the constraints know of one beam. Empty if none of them reads beams.
struct BeamConstraints {
  TokenIds ids;
  std::vector<ConstraintState> states;
};

class SentenceRules {
 public:
  explicit SentenceRules(const ConstraintInputs& inputs);

  bool reads_beams() const { return !by_beam_.empty(); }
  // The most tokens that constraints can add to a translation.
  int added_tokens() const { return added_tokens_; }
  // The ids of the output layer's columns, ascending; empty for the whole vocabulary.
  const TokenIds& shortlist() const { return shortlist_; }

  BeamConstraints start() const;
  void advance(TokenId id, BeamConstraints& beam) const;

  // The rules for the token of `step`, in columns of the output layer and with the end token among
  // the bans if it is held. They last until the next call. The first form is for any beam of a
  // sentence that does not read beams.
  const TokenRules& for_step(int step, int step_limit);
  const TokenRules& for_beam(int step, int step_limit, bool holds_end, const BeamConstraints& beam);

 private:
  TokenId column_of(TokenId id) const;
  void to_columns(TokenRules& rules) const;

  TokenId end_id_;
  int vocabulary_size_;
  Constraints by_step_, by_beam_;
  int added_tokens_ = 0;
  TokenIds shortlist_;
  int step_of_rules_ = -1;
  TokenRules step_rules_, beam_rules_;
};

}  // namespace onmt
