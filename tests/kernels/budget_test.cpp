// The padding and the bytes of a training step, counted from its shapes. It prints the table of
// docs/internals/kernels.md.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>

#include "kernels/traced_step.h"
#include "kernels/traffic.h"
#include "support/emulator/device/block.h"

namespace onmt::budget {
namespace {

constexpr int kH100Multiprocessors = 132;

ModelConfig transformer_of(int width, int layers = 6, int words = 32000) {
  return {.src_vocab_size = words,
          .tgt_vocab_size = words,
          .enc_layers = layers,
          .dec_layers = layers,
          .hidden_size = width,
          .heads = width / 64,
          .transformer_ff = 4 * width,
          .add_qkvbias = true,
          .add_ffnbias = true,
          .share_embeddings = true,
          .share_decoder_embeddings = true,
          .position_encoding = true};
}

// Six operations for each weight that a real token meets.
double unpadded_gemm_flops(const ModelConfig& config, const BatchTokens& tokens) {
  const double width = config.hidden_size;
  const double layer = 4 * width * width + 2 * width * config.transformer_ff;
  const double cross = 2 * width * width * config.dec_layers;
  return 6 * (tokens.source * (layer * config.enc_layers + cross) +
              tokens.target * (layer * config.dec_layers + cross + width * config.tgt_vocab_size));
}

// ReLU's backward pass is left out, since a GEMM's epilogue could do it.
double fused_minimum(const Operation& operation) {
  return std::holds_alternative<ActivationBackwardArgs>(operation.args)
             ? 0
             : operation.least.kernel_bytes;
}

struct StepBudget {
  double padding = 0;  // share of GEMM work added
  double minimum = 0;
  double moved = 0;
  double bias_gradients = 0;  // more, when they are summed outside the GEMMs
  double unfused_epilogues = 0;
};

StepBudget budget_of(const ModelConfig& config, int target_tokens) {
  StepBudget budget;
  double flops = 0;
  const BatchTokens tokens = trace_step(config, target_tokens, [&](const Operation& operation) {
    flops += operation.least.gemm_flops;
    budget.minimum += fused_minimum(operation);
    budget.moved += counted_traffic(operation);
    budget.bias_gradients += bias_gradient_traffic(operation);
    budget.unfused_epilogues += unfused_epilogue_traffic(operation);
  });
  budget.padding = flops / unpadded_gemm_flops(config, tokens) - 1;
  return budget;
}

TEST(KernelBudget, BaseAndBigPadLittleAndMoveFewBytes) {
  emulator::multiprocessors = kH100Multiprocessors;
  fmt::print(
      "| Model | Target tokens | Padding | Fused minimum | Moved | Ratio | By default | "
      "Without epilogues |\n|---|---|---|---|---|---|---|---|\n");
  for (const auto& [name, width] : {std::pair{"base", 512}, {"big", 1024}}) {
    for (const int tokens : {8000, 10000, 12500, 16000}) {
      const StepBudget budget = budget_of(transformer_of(width), tokens);
      fmt::print("| {} | {} | {:.1f}% | {:.1f} GB | {:.1f} GB | {:.2f} | {:.2f} | {:.2f} |\n", name,
                 tokens, 100 * budget.padding, budget.minimum / 1e9, budget.moved / 1e9,
                 budget.moved / budget.minimum,
                 (budget.moved + budget.bias_gradients) / budget.minimum,
                 (budget.moved + budget.unfused_epilogues) / budget.minimum);
      EXPECT_GE(budget.padding, 0);
      EXPECT_LT(budget.padding, 0.03);
      EXPECT_LT(budget.moved, 1.3 * budget.minimum);
    }
  }
}

// Narrower accesses are not observed: partial sums' stores and the 16-bit copy of the weights.
TEST(KernelBudget, TheCountMatchesWhatTheKernelsTouch) {
  emulator::multiprocessors = 1;
  std::map<std::string, std::pair<double, double>> by_name;
  trace_step(transformer_of(64, 1, 200), 256, [&](const Operation& operation) {
    by_name[operation.name].first += observed_traffic(operation);
    by_name[operation.name].second += counted_traffic(operation);
  });
  by_name.erase("gemm");
  EXPECT_EQ(by_name.size(), 9);
  for (const auto& [name, bytes] : by_name) {
    const auto [observed, counted] = bytes;
    EXPECT_LT(observed, 1.02 * counted) << name;
    EXPECT_GT(observed, (name == "embed_backward" ? 0.7 : 0.9) * counted) << name;
  }
}

}  // namespace
}  // namespace onmt::budget
