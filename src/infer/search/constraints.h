// The constraints that search options ask for.
#pragma once

#include <memory>

#include "onmt/infer/engine.h"

namespace onmt {

// What a constraint is made from. None of it outlives the making.
struct ConstraintInputs {
  const Request& request;
  const SearchOptions& options;
  const TextCodec& codec;
};

// The registry. Each line names a function, which returns null if the sentence does not need its
// constraint.
#define ONMT_CONSTRAINTS(ADD) \
  ADD(step_rules)             \
  ADD(ngram_blocking)

#define ONMT_DECLARE_CONSTRAINT(name) \
  std::shared_ptr<const Constraint> name(const ConstraintInputs& inputs);
ONMT_CONSTRAINTS(ONMT_DECLARE_CONSTRAINT)

// Those of the registry in its order, then the request's own.
Constraints make_constraints(const ConstraintInputs& inputs);

}  // namespace onmt
