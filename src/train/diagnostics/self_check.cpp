// Proves a card right before a run trusts it.
#include "train/diagnostics/self_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "onmt/backend/cpu.h"
#include "onmt/backend/logit_chunks.h"
#include "onmt/backend/meter.h"
#include "onmt/backend/planning.h"
#include "onmt/base/log.h"
#include "onmt/base/parallel.h"
#include "onmt/base/random.h"
#include "onmt/base/stopwatch.h"
#include "onmt/comm/self_test.h"
#include "onmt/infer/engine.h"
#include "onmt/nn/initialize.h"
#include "onmt/train/card_check.h"
#include "train/diagnostics/lockstep.h"
#include "train/step/train_step.h"

namespace onmt {
namespace {

// The CPU's share of the check takes about a second at these sizes. A larger model is compared with
// one layer in each stack, and with only the start of its vocabulary.
constexpr std::size_t kMostWholeModelWeights = std::size_t{16} << 20;
constexpr int kMostTableWeights = 8 << 20;
// One token, part of a tile of attention, two tiles, and more than a block's 64 rows.
constexpr int kSourceLengths[] = {1, 9, 67, 21};
constexpr int kTargetLengths[] = {4, 1, 18, 66};
constexpr float kCheckLossScale = 256;
constexpr double kCheckRate = 0.01;

// What is checked: a model, its recipe, and the options that choose kernels.
struct Subject {
  const Transformer& model;
  const TrainOptions& options;
  const TensorMap& weights;  // one that is missing takes its initial value
  BatchSize limit;
};

[[noreturn]] void refuse_card(const Backend& card, const DeviceOptions& options,
                              const std::string& operation, const std::string& finding) {
  Words switches;
  if (operation == "replay") {
    switches = {"-cuda_graphs false"};
  } else if (operation == "gemm" || operation == "output_loss") {
    if (!options.gemm_choices.empty()) switches.emplace_back("-gemm_choices none");
    if (options.gemm_epilogues) switches.emplace_back("-gemm_epilogues false");
  } else if (operation.starts_with("attention") &&
             options.attention_backend != AttentionProvider::kNative) {
    switches = {"-attention_backend native"};
  }
  if (card.info().dtype != DType::kF32) switches.emplace_back("-model_dtype fp32");
  switches.emplace_back("another card, driver or cuBLAS");
  throw DeviceError(
      fmt::format("{} failed its self-check: {}. Try {}. -self_check false skips this check",
                  card.info().name, finding, fmt::join(switches, ", then ")));
}

StepSpec spec_for_check(const Transformer& model, const TrainOptions& options) {
  return StepSpec::of(model, {.decoder_start = 0, .target_end = 1}, options);
}

// The last update has every part of the recipe, since R-Drop may begin late.
std::int64_t last_step(const TrainOptions& options) {
  return options.run.train_steps > 0 ? options.run.train_steps : std::numeric_limits<int>::max();
}

// Sentences of random words. It is never copied, since the update points into it.
class RandomUpdate {
 public:
  explicit RandomUpdate(const ModelConfig& model) : model_(model) {}
  RandomUpdate(const RandomUpdate&) = delete;
  RandomUpdate& operator=(const RandomUpdate&) = delete;

  void add(std::int64_t source_length, std::int64_t target_length) {
    MicroBatch& batch = update_.micro_batches.front();
    batch.add({words(source_length, model_.src_vocab_size),
               words(target_length, model_.tgt_vocab_size),
               static_cast<std::uint32_t>(batch.pairs.size())});
    update_.total = batch.size;
  }
  const Update& update() const { return update_; }

 private:
  const TokenIds& words(std::int64_t length, int vocabulary) {
    TokenIds& ids = sentences_.emplace_back(std::max<std::int64_t>(length, 1));
    for (TokenId& id : ids) id = static_cast<TokenId>(random_.below(vocabulary));
    return ids;
  }

  const ModelConfig& model_;
  Random random_{0, "self-check"};
  std::deque<TokenIds> sentences_;
  Update update_{.micro_batches = {{}}};
};

// The GEMMs of a full micro-batch, by shape. Their addresses are not real.
std::map<std::string, GemmArgs> gemms_of(const Subject& subject, const DeviceInfo& card) {
  std::map<std::string, GemmArgs> gemms;
  const std::unique_ptr<Backend> planner = make_planning_backend(card);
  MeteredBackend metered(*planner, [&](const Operation& operation) {
    if (const auto* gemm = std::get_if<GemmArgs>(&operation.args)) {
      gemms.emplace(describe_gemm(*gemm), *gemm);
    } else if (const auto* loss = std::get_if<OutputLossArgs>(&operation.args)) {
      const LogitView view{loss->hidden, loss->d_hidden};
      const int width = loss->weight.rows;
      const Matrix room{loss->weight.data, card.dtype, card.logit_chunk_rows(width), width, width};
      for_logit_chunks(metered,
                       {{&view, 1}, loss->weight, loss->bias, loss->d_weight, loss->d_bias, room},
                       [](int, std::span<const Matrix>) {});
    }
  });
  const std::int64_t length = std::min(subject.options.data.batch.max_train_length, 32);
  RandomUpdate batch(subject.model.config());
  do {
    batch.add(length, length - 1);
  } while (batch.update().total.target_tokens + length <=
           std::min(subject.limit.source_tokens, subject.limit.target_tokens));
  SoloCommunicator alone;
  TrainStep step(metered, alone, spec_for_check(subject.model, subject.options));
  step.train(batch.update(), last_step(subject.options), 0, 0);
  return gemms;
}

ModelConfig cut_down(const Transformer& model) {
  ModelConfig config = model.config();
  if (model.store().size() <= kMostWholeModelWeights) return config;
  config.enc_layers = config.dec_layers = 1;
  const int words = kMostTableWeights / config.hidden_size;
  config.src_vocab_size = std::min(config.src_vocab_size, words);
  config.tgt_vocab_size = std::min(config.tgt_vocab_size, words);
  return config;
}

// The leading part of each tensor that `store` has room for, rounded to `dtype`.
TensorMap rounded_weights(const ParamStore& store, const TensorMap& given, DType dtype) {
  TensorMap weights;
  for (const TensorSpec& spec : store.tensors()) {
    const auto found = given.find(spec.name);
    const bool is_given =
        found != given.end() &&
        std::ranges::equal(found->second.shape, spec.shape(), std::ranges::greater_equal());
    HostTensor tensor =
        is_given ? found->second : initial_tensor(spec, {.unit_embeddings = true}, 0);
    tensor.shape = spec.shape();
    std::vector<float> values = tensor.floats();
    std::vector<std::byte> narrow(values.size() * size_of(dtype));
    from_floats(values.data(), narrow.data(), dtype, values.size());
    to_floats(narrow.data(), dtype, values.data(), values.size());
    weights[spec.name] = HostTensor::from_floats(spec.shape(), std::move(values));
  }
  return weights;
}

bool nearly_equal(double first, double second, double tolerance) {
  return std::abs(first - second) <= tolerance * std::abs(second);
}

// Makes the same update from the same weights on any back end.
class CheckedStep {
 public:
  CheckedStep(const Subject& subject, DType dtype)
      : options_(subject.options),
        model_(cut_down(subject.model), options_.learning.frozen),
        weights_(rounded_weights(model_.store(), subject.weights, dtype)),
        batch_(model_.config()) {
    const int longest = options_.data.batch.max_train_length;
    for (std::size_t i = 0; i < std::size(kSourceLengths); ++i) {
      batch_.add(std::min(kSourceLengths[i], longest), std::min(kTargetLengths[i], longest - 1));
    }
  }

  // The counters of the last of `times` updates, of which only that one changes the weights.
  DeviceCounters run(Backend& backend, int times = 1) const {
    SoloCommunicator alone;
    TrainStep step(backend, alone, spec_for_check(model_, options_));
    step.parameters().load(weights_, {});
    for (int time = 1; time <= times; ++time) {
      step.parameters().write_counters({.optimizer = {.loss_scale = kCheckLossScale}});
      step.train(batch_.update(), last_step(options_), 0, time == times ? kCheckRate : 0);
    }
    return step.parameters().read_counters();
  }

 private:
  const TrainOptions& options_;
  Transformer model_;
  TensorMap weights_;
  RandomUpdate batch_;
};

// Returns what agreed, for the log.
std::string check_training(Backend& card, const Subject& subject, int cpu_threads) {
  const DeviceOptions& options = subject.options.devices;
  const std::map<std::string, GemmArgs> gemms = gemms_of(subject, card.info());
  for (const auto& [description, shape] : gemms) {
    if (gives_known_answer(card, shape)) continue;
    refuse_card(
        card, options, "gemm",
        fmt::format("the GEMM {} gave a wrong result on inputs with a known answer", description));
  }

  const CheckedStep step(subject, card.info().dtype);
  std::vector<DeviceCounters> results;  // the card's, then the CPU's
  const Agreement agreement = compare_with_cpu(
      card, cpu_threads, [&](Backend& side) { results.push_back(step.run(side)); });
  if (!agreement.failed.empty()) refuse_card(card, options, agreement.failed, agreement.failure);
  std::string line = fmt::format(
      "{} GEMM shapes are exact, and {} of an update's {} operations agree with the CPU within "
      "{:.2g}%",
      gemms.size(), agreement.compared, agreement.operations, 100 * agreement.largest_gap);
  const DeviceCounters& eager = results.front();
  if (eager.optimizer.skipped_updates > 0) return line + "; then its values were not finite";
  const LossTotals& on_cpu = results.back().loss;
  const std::string losses =
      fmt::format("the loss is {:.4f}, and {:.4f} on the CPU", eager.loss.loss / eager.loss.tokens,
                  on_cpu.loss / on_cpu.tokens);
  if (!nearly_equal(eager.loss.loss, on_cpu.loss, 0.02)) {
    refuse_card(card, options, "output_loss", "in output_loss, " + losses);
  }
  line += "; " + losses;
  if (!options.cuda_graphs) return line;

  // The first update may grow the memory, the second is then recorded, and the third replayed.
  const DeviceCounters replayed = step.run(card, 3);
  if (!nearly_equal(replayed.loss.loss, eager.loss.loss, 1e-3) ||
      !nearly_equal(replayed.optimizer.gradient_norm, eager.optimizer.gradient_norm, 1e-3)) {
    refuse_card(card, options, "replay",
                "an update that is replayed from a CUDA graph differs from the same one without");
  }
  return line + (card.graph_use().replayed > 0 ? "; a replayed graph gives the same"
                                               : "; no graph could be replayed");
}

// Runs beam search on the card. The CPU is then forced through its best hypothesis, and chooses
// only the last word. Scores are compared rather than words, since a near tie may fall either way.
void check_decoding(Backend& card, const Transformer& model, const DeviceOptions& options) {
  Tokens words = {"<unk>", "<blank>", "<s>", "</s>"};
  while (std::ssize(words) < model.config().tgt_vocab_size) {
    words.push_back(std::to_string(words.size()));
  }
  const TextCodec codec = TextCodec::from_vocabularies(words, words);
  const TensorMap weights = rounded_weights(model.store(), {}, card.info().dtype);
  const auto search = [&](Backend& backend, const Request& request, int steps) {
    Arena arena(backend);
    const Member member{
        &model, model.weights(backend, ParamViews::load(backend, model.store(), weights), 32)};
    const SearchOptions beams{.beam_size = 3,
                              .length_penalty = LengthPenalty::kNone,
                              .min_length = steps,
                              .max_length = steps,
                              .max_length_ratio = 0};
    return Engine(backend, arena, {member}, codec).translate({&request, 1}, beams).at(0).at(0);
  };
  const TokenIds source = {9, 40, 7, 21, 33};
  for (const int steps : {1, 6}) {
    const Hypothesis found = search(card, {source}, steps);
    TokenIds start = found.ids;
    start.resize(steps - 1);
    // A back end keeps packed weights by address, so it must not outlive those that `search` loads.
    const Hypothesis expected = search(*make_cpu_backend(1), {source, start}, 1);
    if (std::abs(found.score - expected.score) <= 0.05) continue;
    refuse_card(
        card, options, "decoding",
        fmt::format("decoding (cached_attention and top_k) gives a score of {:.3f} after {} "
                    "step(s), and the CPU {:.3f}",
                    found.score, steps, expected.score));
  }
}

std::string kind_of_card(const GpuCard& card, const TrainOptions& options) {
  const DeviceOptions& devices = options.devices;
  const std::string switches =
      fmt::format("{} {} {} {}", static_cast<int>(devices.attention_backend), devices.cuda_graphs,
                  devices.gemm_epilogues, fmt::join(devices.gemm_choices, " "));
  return fmt::format("{}, {}, {:016x}", card.name, name_of(options.run.model_dtype),
                     stable_hash(switches));
}

}  // namespace

std::vector<std::string> self_check(const TrainSetup& setup, const TensorMap& weights,
                                    const BatchSize& limit, const Devices& devices,
                                    Replica& replica, std::vector<std::string> checked) {
  std::string kind;
  if (devices.on_gpu() && setup.options.devices.self_check) {
    const std::vector<GpuCard>& cards = devices.cards();
    const GpuCard& own = cards.at(replica.local_index);
    const bool is_first = &*std::ranges::find(cards, own.name, &GpuCard::name) == &own;
    if (is_first) kind = kind_of_card(own, setup.options);
  }
  if (!kind.empty() && std::ranges::count(checked, kind) == 0) {
    replica.communicator.while_busy([&] {
      const Stopwatch watch;
      const std::unique_ptr<Backend> card = devices.open(replica.local_index);
      const int threads = setup.options.devices.threads;
      try {
        const std::string agreed =
            check_training(*card, {*setup.model, setup.options, weights, limit},
                           threads > 0 ? threads : std::min(available_cores(), 8));
        log::info(fmt::format("Self-check of {} passed in {:.1f} s: {}", card->info().name,
                              watch.seconds(), agreed));
      } catch (const OutOfMemory& shortage) {
        log::warning(fmt::format("{} is not checked, for want of memory: {}", card->info().name,
                                 shortage.what()));
        kind.clear();
      }
    });
  }
  for (const std::string& other : replica.communicator.all_gather(kind)) {
    if (!other.empty() && std::ranges::count(checked, other) == 0) checked.push_back(other);
  }
  return checked;
}

std::string check_card(Backend& card, const DeviceOptions& options) {
  TrainOptions recipe;
  recipe.devices = options;
  recipe.learning.label_smoothing = 0.1;
  recipe.learning.normalization = Normalization::kTokens;
  recipe.data.batch.max_train_length = 128;
  OptionTable table;
  recipe.optimizer.declare(table);
  table.set("optim", {"adam"});
  // Heads of 64 columns, as most models have.
  const Transformer model({.src_vocab_size = 300,
                           .tgt_vocab_size = 300,
                           .enc_layers = 1,
                           .dec_layers = 1,
                           .hidden_size = 128,
                           .heads = 2,
                           .transformer_ff = 128,
                           .add_qkvbias = true,
                           .add_ffnbias = true,
                           .position_encoding = true});
  const std::string agreed = check_training(card, {model, recipe, {}, {8, 256, 256}}, 1);
  check_decoding(card, model, options);
  return fmt::format("Self-check of {} passed: {}; decoding agrees", card.info().name, agreed);
}

}  // namespace onmt
