// A rule that one sentence's search obeys: bans, forced tokens, and tokens that must appear.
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
  // Candidates however unlikely they are, unless banned. Sampling ignores them.
  TokenIds proposed;
};

// It is immutable: whatever changes during a search is in the ConstraintState of a beam.
class Constraint {
 public:
  virtual ~Constraint() = default;

  virtual void apply(const BeamView& beam, TokenRules& rules) const = 0;

  // False if `apply` needs only the step numbers, and proposes nothing. A GPU can then take several
  // steps without asking the host, and the three functions about state are not called.
  virtual bool reads_beams() const { return true; }

  // The tokens that it may force or propose. Each lengthens the limit of the translation by one,
  // and joins the sentence's shortlist.
  virtual TokenIds tokens() const { return {}; }

  virtual ConstraintState start() const { return {}; }
  // `ids` ends with the token that the beam has just got, which is never the end token.
  virtual void advance(std::span<const TokenId> /*ids*/, ConstraintState& /*state*/) const {}
  // How much a beam has achieved; asked only if there are `tokens`. Each level of progress gets an
  // equal share of the beam (Post and Vilar 2018), and results rank by progress before score.
  virtual int progress(const ConstraintState& /*state*/) const { return 0; }
};

using Constraints = std::vector<std::shared_ptr<const Constraint>>;

// Each phrase appears in the translation, wherever the model likes it best. When sampling, those
// that are still missing near the length limit are appended.
std::shared_ptr<const Constraint> require_phrases(std::vector<TokenIds> phrases);

}  // namespace onmt
