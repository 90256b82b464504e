// R-Drop (Liang et al. 2021): two runs under different dropout masks are drawn towards each other.
#include "train/step/objectives/objective.h"

namespace onmt {
namespace {

class RDrop final : public Objective {
 public:
  explicit RDrop(const LearningOptions& options)
      : alpha_(static_cast<float>(options.rdrop_alpha)), start_step_(options.rdrop_start_step) {}

  std::int64_t start_step() const override { return start_step_; }
  int views() const override { return 2; }

  void compute(const LossContext& context) const override {
    const Var first = context.hidden(0);
    const Var second = context.hidden(1);
    TwinLossArgs args = context.twin_args();
    args.alpha = alpha_;
    twin_loss(context.views[0].pass, context.model.generator(), first, second, args);
  }

 private:
  float alpha_;
  std::int64_t start_step_;
};

}  // namespace

std::unique_ptr<Objective> make_rdrop(const LearningOptions& options) {
  return options.rdrop_alpha > 0 ? std::make_unique<RDrop>(options) : nullptr;
}

void declare_rdrop(OptionTable& table, LearningOptions& options) {
  table
      .add("rdrop_alpha", &options.rdrop_alpha,
           "R-Drop: run each batch under two dropout masks, at twice the cost, and add this over 4 "
           "times the two KL divergences between them to the loss. 0 is off.")
      .range(0, 1000);
  table.add("rdrop_start_step", &options.rdrop_start_step, "The update after which R-Drop applies.")
      .range(0)
      .idle_if([&options] { return options.rdrop_alpha == 0; }, "without -rdrop_alpha");
}

}  // namespace onmt
