// The list of objectives, and the one that needs no option: cross-entropy.
#include "train/step/objectives/objective.h"

#include <fmt/core.h>

#include "onmt/base/error.h"

namespace onmt {

// Each has a file of its own, which defines make_NAME and declare_NAME, and an option that turns it
// on.
#define ONMT_OBJECTIVES(ADD) ADD(rdrop, "rdrop_alpha")

#define ONMT_DECLARE_OBJECTIVE(name, option)                      \
  std::unique_ptr<Objective> make_##name(const LearningOptions&); \
  void declare_##name(OptionTable&, LearningOptions&);
ONMT_OBJECTIVES(ONMT_DECLARE_OBJECTIVE)

namespace {

struct ObjectiveRegistration {
  const char* option;                                          // that turns it on
  std::unique_ptr<Objective> (*make)(const LearningOptions&);  // returns null if it is off
  void (*declare)(OptionTable&, LearningOptions&);
};

#define ONMT_LIST_OBJECTIVE(name, option) {option, make_##name, declare_##name},
constexpr ObjectiveRegistration kObjectives[] = {ONMT_OBJECTIVES(ONMT_LIST_OBJECTIVE)};

class CrossEntropy final : public Objective {
 public:
  void compute(const LossContext& context) const override {
    const BatchView& view = context.views[0];
    context.model.loss(
        view.pass, view.source, view.target,
        {.smoothing = context.smoothing, .totals = context.totals, .state = context.state});
  }
};

}  // namespace

Var LossContext::hidden(int view) const {
  const auto& [pass, source, target] = views[view];
  return model.decode(pass, model.encode(pass, source), source, target);
}

TwinLossArgs LossContext::twin_args() const {
  return {.classes = model.config().tgt_vocab_size,
          .targets = views[0].target.next_ids,
          .smoothing = smoothing,
          .totals = totals,
          .state = state};
}

Objectives::Objectives(const LearningOptions& options) {
  const char* option = nullptr;
  for (const ObjectiveRegistration& entry : kObjectives) {
    std::unique_ptr<Objective> made = entry.make(options);
    if (!made) continue;
    if (asked_) {
      throw UserError(
          fmt::format("-{} and -{} ask for different losses; set one to 0", option, entry.option));
    }
    asked_ = std::move(made);
    option = entry.option;
  }
}

const Objective& Objectives::at_step(std::int64_t step) const {
  static const CrossEntropy kPlain;
  if (asked_ && step > asked_->start_step()) return *asked_;
  return kPlain;
}

void declare_objectives(OptionTable& table, LearningOptions& options) {
  for (const ObjectiveRegistration& entry : kObjectives) entry.declare(table, options);
}

}  // namespace onmt
