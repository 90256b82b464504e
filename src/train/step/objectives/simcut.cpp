// SimCut (Gao et al. 2022): a second run, which misses some of the tokens, should predict what the
// first one does.
#include "train/step/method_option.h"
#include "train/step/objectives/objective.h"

namespace onmt {
namespace {

constexpr MethodOption kSimCutAlpha{
    "simcut_alpha", 0, 0, 1000,
    "SimCut: run each batch again with some tokens hidden, at twice the cost, and add this times "
    "the KL divergence of that run from the first to the loss. 0 is off; its paper has 3."};
constexpr MethodOption kSimCutRate{"simcut_rate", 0.05, 0, 1,
                                   "Share of the tokens that SimCut hides."};
constexpr MethodOption kSimCutStart{"simcut_start_step", 0, 0, 1e15,
                                    "The update after which SimCut applies."};

// Any number that is no layer's dropout site would do.
constexpr std::uint32_t kSimCutSite = 0x51C0DE01;

class SimCut final : public Objective {
 public:
  explicit SimCut(const MethodValues& values)
      : alpha_(static_cast<float>(kSimCutAlpha.value_in(values))),
        threshold_(dropout_threshold(static_cast<float>(kSimCutRate.value_in(values)))),
        start_step_(static_cast<std::int64_t>(kSimCutStart.value_in(values))) {}

  std::int64_t start_step() const override { return start_step_; }
  int views() const override { return 2; }

  // The source's last token and the target's start token are spared.
  void alter(Example& example, int view, const StepInputs& step) const override {
    if (view == 0) return;
    const SentencePair& pair = example.pair;
    const auto hides = [&](std::uint32_t side, int position) {
      const std::uint32_t key = dropout_row_key(pair.number, position);
      return !dropout_keeps(dropout_bits(step, kSimCutSite, key, side), 0, threshold_);
    };
    for (int position = 0; position + 1 < std::ssize(pair.source); ++position) {
      if (hides(0, position)) example.blank_source.push_back(position);
    }
    for (int position = 1; position <= std::ssize(pair.target); ++position) {
      if (hides(1, position)) example.blank_target.push_back(position);
    }
  }

  void compute(const LossContext& context) const override {
    const Var whole = context.hidden(0);
    const Var cut = context.hidden(1);
    TwinLossArgs args = context.twin_args();
    args.alpha = alpha_;
    args.one_way = true;
    twin_loss(context.views[0].pass, context.model.generator(), whole, cut, args);
  }

 private:
  float alpha_;
  std::uint32_t threshold_;
  std::int64_t start_step_;
};

}  // namespace

std::unique_ptr<Objective> make_simcut(const LearningOptions& options) {
  if (kSimCutAlpha.value_in(options.method) == 0) return nullptr;
  return std::make_unique<SimCut>(options.method);
}

void declare_simcut(OptionTable& table, LearningOptions& options) {
  kSimCutAlpha.declare(table, options.method);
  const auto unused = [&options] { return kSimCutAlpha.value_in(options.method) == 0; };
  for (const MethodOption& option : {kSimCutRate, kSimCutStart}) {
    option.declare(table, options.method).idle_if(unused, "without -simcut_alpha");
  }
}

}  // namespace onmt
