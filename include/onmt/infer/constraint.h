// A rule that one sentence's search obeys: it bans tokens, or forces them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "onmt/text/vocabulary.h"

namespace onmt {

// What a constraint remembers about one beam. The search copies it when the beam branches.
using ConstraintState = std::vector<std::int32_t>;

// A beam that is about to get its next token.
struct BeamView {
  int step = 0;                  // the tokens that it has
  int steps_left = 0;            // under the length limit, this one included
  std::span<const TokenId> ids;  // those tokens; empty unless the constraint `reads_beams`
  const ConstraintState& state;
};

// What decides a beam's next token. Each constraint adds to it.
struct TokenRules {
  // The only choice, even if it is banned. If several constraints force a token, the first wins.
  TokenId forced = kNoToken;
  bool holds_end = false;  // the end token is banned
  TokenIds banned;
};

// It is immutable: whatever changes during a search is in the ConstraintState of a beam.
class Constraint {
 public:
  virtual ~Constraint() = default;

  virtual void apply(const BeamView& beam, TokenRules& rules) const = 0;

  // False if `apply` needs only the step numbers. A GPU can then take several steps without asking
  // the host, and the two functions about state are not called.
  virtual bool reads_beams() const { return true; }

  // The tokens that it may force. Each lengthens the limit of the translation by one,
  // and joins the sentence's shortlist.
  virtual TokenIds tokens() const { return {}; }

  virtual ConstraintState start() const { return {}; }
  // `ids` ends with the token that the beam has just got, which is never the end token.
  virtual void advance(std::span<const TokenId> /*ids*/, ConstraintState& /*state*/) const {}
};

using Constraints = std::vector<std::shared_ptr<const Constraint>>;

}  // namespace onmt
