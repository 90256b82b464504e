#include "onmt/model/transformer.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <valarray>

#include "onmt/backend/cpu.h"
#include "onmt/backend/meter.h"
#include "onmt/base/random.h"
#include "onmt/nn/initialize.h"
#include "support/reference/reference.h"

namespace onmt {
namespace {

using Ids = std::vector<std::int32_t>;
using Pair = std::pair<Ids, Ids>;
constexpr std::int32_t kStart = 2;
constexpr std::int32_t kEnd = 3;

std::vector<Pair> sample_pairs() {
  return {{{5, 6, 7, 5}, {8, 9, 8, 20, 21, 22}}, {{10}, {11, 12}}, {{4, 36, 9, 9, 1, 7, 30}, {33}}};
}

struct Variant {
  std::string name;
  OptionValues options;
  float activation_dropout = 0.15F;
  float rdrop_alpha = 0;
};

// KL(p | q) + KL(q | p), summed over the rows that count.
double divergences(const TwinLossArgs& args) {
  double sum = 0;
  for (int r = 0; r < args.first.rows; ++r) {
    if (args.targets[r] < 0) continue;
    const auto distribution = [&](const Matrix& logits) {
      const float* row = logits.row<float>(r);
      std::valarray<double> values(args.classes);
      std::copy_n(row, args.classes, std::begin(values));
      values = std::exp(values);
      return std::valarray<double>(values / values.sum());
    };
    const std::valarray<double> p = distribution(args.first);
    const std::valarray<double> q = distribution(args.second);
    sum += ((p - q) * std::log(p / q)).sum();
  }
  return sum;
}

// No size is a multiple of 8.
ModelConfig config_of(const Variant& variant) {
  OptionValues values = {{"src_vocab_size", {"37"}}, {"tgt_vocab_size", {"37"}},
                         {"hidden_size", {"30"}},    {"heads", {"3"}},
                         {"transformer_ff", {"21"}}, {"enc_layers", {"1"}}};
  for (const auto& [name, words] : variant.options) values[name] = words;
  return ModelConfig::from_values(values);
}

// A model with random weights on a back end whose memory the host can read.
class Rig {
 public:
  Rig(const Variant& variant, std::unique_ptr<Backend> backend)
      : variant_(variant),
        backend_(std::move(backend)),
        model(config_of(variant)),
        values(pack_tensors(model.store(), initial_tensors(model.store(), {.uniform = 0.4}, 7),
                            model.store().size())),
        gradients(values.size()),
        arena_(*backend_),
        weights_(model.weights(*backend_, {model.store(), span_of(values)}, 16)) {}

  // The summed loss of sample pairs [first, last) with dropout; adds to `gradients`.
  double train(int first = 0, int last = 3) {
    const auto [source, target] = pack(first, last);
    const ParamViews views(model.store(), span_of(gradients));
    Tape tape(model.store(), views);
    const StepInputs step{.seed = 5, .update = 9};
    const OptimizerState state;
    double penalty = 0;
    MeteredBackend watched(*backend_, [&](const Operation& operation) {
      if (const auto* twins = std::get_if<TwinLossArgs>(&operation.args)) {
        penalty += variant_.rdrop_alpha / 4 * divergences(*twins);
      }
      operation.run();
    });
    const DropoutRates rates = {0.1F, 0.2F, variant_.activation_dropout};
    const Pass pass{watched, arena_, weights_, &tape, rates, &step};
    const Pass second{watched, arena_, weights_, &tape, rates, &step, 1};
    LossTotals totals;
    backend_->weights_changed();
    if (variant_.rdrop_alpha > 0) {
      model.twin_loss(
          pass, second, source, target,
          {.smoothing = 0.1F, .alpha = variant_.rdrop_alpha, .totals = &totals, .state = &state});
      EXPECT_GT(penalty, 0.01) << "the two views have the same masks";
    } else {
      model.loss(pass, source, target, {.smoothing = 0.1F, .totals = &totals, .state = &state});
    }
    tape.backward();
    EXPECT_TRUE(arena_.empty());
    return totals.smoothed_loss + penalty;
  }

  std::vector<float> teacher_forced_log_probs() {
    const auto [source, target] = pack(0, 1);
    std::vector<float> log_probs(target.layout.rows);
    model.loss({*backend_, arena_, weights_}, source, target, {.log_probs = log_probs.data()});
    log_probs.resize(target.layout.longest);
    return log_probs;
  }

  std::vector<float> stepwise_log_probs() {
    const auto [source, target] = pack(0, 1);
    const Pass pass{*backend_, arena_, weights_};
    const Tensor memory = pass.tensor(source.layout.rows, model.memory_cols());
    const Tensor cache = pass.tensor(8 * model.config().dec_layers, model.cache_cols());
    const Tensor logits = pass.tensor(8, 40);
    model.remember(pass, source, memory.matrix);
    Ids slots = {3, 0, 6, 1, 7, 2, 5, 4};
    slots.resize(64);
    const auto first_row = [](int value, int filler) {
      Ids rows(8, filler);
      rows[0] = value;
      return rows;
    };
    std::vector<float> log_probs;
    for (int t = 0; t < target.layout.longest; ++t) {
      const Var hidden =
          model.decode_step(pass, {.rows = 8,
                                   .ids = first_row(target.ids[t], -1).data(),
                                   .positions = first_row(t, 0).data(),
                                   .cache = cache.matrix,
                                   .key_counts = first_row(t + 1, 0).data(),
                                   .key_slots = slots.data(),
                                   .slots_per_row = 8,
                                   .memory = memory.matrix,
                                   .source_first = first_row(0, 0).data(),
                                   .source_counts = first_row(source.layout.longest, 0).data()});
      model.logits(pass, hidden, logits.matrix);
      const float* row = logits.matrix.row<float>(0);
      const double mass = std::accumulate(row, row + 37, 0.0,
                                          [](double sum, float x) { return sum + std::exp(x); });
      log_probs.push_back(static_cast<float>(row[target.next_ids[t]] - std::log(mass)));
    }
    return log_probs;
  }

 private:
  static Span span_of(std::vector<float>& flat) { return {flat.data(), DType::kF32, flat.size()}; }

  std::pair<SeqBatch, SeqBatch> pack(int first, int last) {
    SeqPacker source;
    SeqPacker target;
    for (int i = first; i < last; ++i) {
      source.add(sample_pairs()[i].first, i);
      target.add_target(kStart, sample_pairs()[i].second, kEnd, i);
    }
    words_.clear();
    source.write(words_);
    target.write(words_);
    return {source.view(words_.data()), target.view(words_.data())};
  }

  Variant variant_;
  std::unique_ptr<Backend> backend_;

 public:
  Transformer model;
  std::vector<float> values, gradients;

 private:
  Arena arena_;
  Weights weights_;
  Ids words_;
};

class TransformerVariant : public ::testing::TestWithParam<Variant> {};

TEST_P(TransformerVariant, FiniteDifferencesConfirmEveryTensorsGradient) {
  Rig rig(GetParam(), make_cpu_backend(1));
  rig.train();
  const std::vector<float> analytic = rig.gradients;
  const std::vector<float> centre = rig.values;
  const ParamStore& store = rig.model.store();
  const std::vector<float> direction =
      pack_tensors(store, initial_tensors(store, {.uniform = 1}, 11), store.size());
  for (const TensorSpec& tensor : store.tensors()) {
    const auto loss_at = [&](float distance) {
      rig.values.assign(centre.begin(), centre.end());
      for (std::size_t i = tensor.offset; i < tensor.offset + tensor.padded_elements(); ++i) {
        rig.values[i] += distance * direction[i];
      }
      return rig.train();
    };
    const double expected = std::inner_product(&analytic[tensor.offset],
                                               &analytic[tensor.offset] + tensor.padded_elements(),
                                               &direction[tensor.offset], 0.0);
    constexpr float kStep = 1e-3F;
    EXPECT_NEAR((loss_at(kStep) - loss_at(-kStep)) / (2 * kStep), expected,
                0.01 + 0.02 * std::abs(expected))
        << tensor.name;
  }
}

TEST_P(TransformerVariant, CpuAgreesWithTheReferenceHoweverTheUpdateIsSplit) {
  Rig reference(GetParam(), make_reference_backend(DType::kF32));
  Rig cpu(GetParam(), make_cpu_backend(2));
  EXPECT_NEAR(cpu.train(0, 1) + cpu.train(1, 3), reference.train(), 1e-3);
  for (std::size_t i = 0; i < cpu.gradients.size(); ++i) {
    ASSERT_NEAR(cpu.gradients[i], reference.gradients[i], 2e-4) << "element " << i;
  }
}

TEST_P(TransformerVariant, PaddingGetsNoGradient) {
  Rig rig(GetParam(), make_cpu_backend(1));
  rig.train();
  const ParamStore& store = rig.model.store();
  EXPECT_EQ(pack_tensors(store, unpack_tensors(store, rig.gradients), store.size()), rig.gradients);
}

TEST_P(TransformerVariant, StepwiseDecodingEqualsTeacherForcing) {
  Rig rig(GetParam(), make_cpu_backend(1));
  const std::vector<float> forced = rig.teacher_forced_log_probs();
  const std::vector<float> stepwise = rig.stepwise_log_probs();
  ASSERT_EQ(stepwise.size(), 7);
  for (std::size_t t = 0; t < forced.size(); ++t) EXPECT_NEAR(stepwise[t], forced[t], 1e-4) << t;
}

std::vector<Variant> variants() {
  const Words on = {"true"};
  return {
      {"TiedWithBiases",
       {{"position_encoding", on},
        {"share_embeddings", on},
        {"share_decoder_embeddings", on},
        {"add_qkvbias", on},
        {"add_ffnbias", on}}},
      {"ReluInTheProduct", {{"add_ffnbias", on}}, 0},
      {"RDrop", {{"share_decoder_embeddings", on}, {"pos_ffn_activation_fn", {"gelu"}}}, 0.15F, 5},
      {"PostNormSwish",
       {{"post_norm", on},
        {"position_encoding", on},
        {"position_encoding_type", {"SinusoidalConcat"}},
        {"pos_ffn_activation_fn", {"swish"}},
        {"add_ffnbias", on}}},
      {"ShawGeluEmbeddingNorm",
       {{"max_relative_positions", {"2"}},
        {"pos_ffn_activation_fn", {"gelu"}},
        {"post_norm", on},
        {"embedding_norm", on}}},
      {"RotaryRmsGatedMultiQuery",
       {{"max_relative_positions", {"-1"}},
        {"layer_norm", {"rms"}},
        {"pos_ffn_activation_fn", {"silu"}},
        {"num_kv", {"1"}}}},
      {"PartialRotaryGrouped",
       {{"max_relative_positions", {"-1"}},
        {"rotary_interleave", on},
        {"rotary_dim", {"4"}},
        {"heads", {"6"}},
        {"num_kv", {"2"}},
        {"pos_ffn_activation_fn", {"gelu"}}}},
      {"T5",
       {{"position_buckets", {"6"}},
        {"bucket_max_distance", {"4"}},
        {"head_dim", {"5"}},
        {"scale_attention", {"false"}},
        {"layer_norm", {"rms"}},
        {"pos_ffn_activation_fn", {"gated-gelu"}},
        {"tanh_gelu", on},
        {"enc_layers", {"2"}},
        {"final_dropout", on},
        {"scale_output", on}}},
      {"Mbart",
       {{"position_encoding", on},
        {"position_encoding_type", {"Learned"}},
        {"learned_positions", {"13"}},
        {"train_positions", on},
        {"embedding_norm", on},
        {"pos_ffn_activation_fn", {"gelu"}},
        {"train_output_bias", {"false"}}}},
      {"AlibiGatedGelu",
       {{"max_relative_positions", {"-2"}},
        {"pos_ffn_activation_fn", {"gated-gelu"}},
        {"add_ffnbias", on},
        {"enc_layers", {"2"}}}},
  };
}

INSTANTIATE_TEST_SUITE_P(All, TransformerVariant, ::testing::ValuesIn(variants()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace onmt
