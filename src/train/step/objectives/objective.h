// The interface of a training loss, and the list of those that options can turn on.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "onmt/data/update.h"
#include "onmt/train/options.h"

namespace onmt {

// A pair as one view reads it. Whatever it is made to read, it must predict `pair.target`.
struct Example {
  SentencePair pair;
};

// One run of the model over a micro-batch. The views of a batch share a tape, and differ in their
// dropout masks and in what Objective::alter did to their examples.
struct BatchView {
  Pass pass;
  SeqBatch source, target;
};

struct LossContext {
  const Transformer& model;
  std::span<const BatchView> views;
  float smoothing = 0;
  LossTotals* totals = nullptr;           // on the device, like the next
  const OptimizerState* state = nullptr;  // for the loss scale

  // The decoder's last states.
  Var hidden(int view) const;
  // The arguments of a loss over two views, but for its weight.
  TwinLossArgs twin_args() const;
};

// An objective holds no state, and several threads may use it at once.
class Objective {
 public:
  virtual ~Objective() = default;

  // The update after which it takes over from plain cross-entropy.
  virtual std::int64_t start_step() const { return 0; }
  virtual int views() const { return 1; }
  // Runs on the host. Randomness must come from `step` and the pair's number alone.
  virtual void alter(Example& /*example*/, int /*view*/, const StepInputs& /*step*/) const {}
  // Runs the views forward and adds their loss to the totals. The caller runs the tape backward.
  virtual void compute(const LossContext& context) const = 0;
};

// Cross-entropy, and the one other objective that the options may ask for.
class Objectives {
 public:
  // Throws UserError if they ask for two.
  explicit Objectives(const LearningOptions& options);

  const Objective& at_step(std::int64_t step) const;
  int most_views() const { return asked_ ? asked_->views() : 1; }

 private:
  std::unique_ptr<Objective> asked_;
};

// Declares the options that belong to single objectives.
void declare_objectives(OptionTable& table, LearningOptions& options);

}  // namespace onmt
