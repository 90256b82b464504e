// Plans the memory of a run: what its TrainStep is, and the micro-batch that fits a device.
#include "train/setup/memory_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "onmt/data/update_stream.h"
#include "train/setup/vocabulary.h"

namespace onmt {
namespace {

// The exchange and the optimiser cost the same for each weight whatever the update's size, so this
// hardly depends on the model. It is calculated from bandwidths, not measured.
constexpr std::int64_t kTokensWorthACard = 8192;

// The rows of the longest sentence that training can meet. A token has at least one byte.
std::int64_t longest_sentence(const TrainSetup& setup) {
  constexpr std::int64_t kAddedTokens = 16;
  std::int64_t bytes = 0;
  for (const auto* corpora : {&setup.corpora.training, &setup.corpora.validation}) {
    for (const Corpus& corpus : *corpora) {
      for (const Side side : kSides) bytes = std::max(bytes, corpus.size(side).longest_line_bytes);
    }
  }
  return std::min<std::int64_t>(bytes + kAddedTokens, setup.options.data.batch.max_train_length);
}

void note_small_updates(const BatchOptions& batch, int ranks, MemoryPlan& plan) {
  const bool by_update = batch.tokens_per_update > 0;
  if (ranks == 1 || (!by_update && batch.batch_type != BatchType::kTokens)) return;
  const std::int64_t share = by_update ? batch.tokens_per_update / ranks
                                       : std::int64_t{batch.batch_size} * batch.accumulation(0);
  if (4 * share >= 3 * kTokensWorthACard) return;
  plan.notes.push_back(fmt::format(
      "Updates are small for {} cards: each gets about {} tokens, so much of its time will go to "
      "the exchange and the optimiser. Fewer cards would do more each, as would {}, which changes "
      "the recipe",
      ranks, share,
      by_update ? fmt::format("-tokens_per_update {}", kTokensWorthACard * ranks)
                : "a larger -batch_size or -accum_count"));
}

}  // namespace

StepSpec step_spec(const TrainSetup& setup, bool sharded) {
  StepSpec spec = StepSpec::of(*setup.model, setup.codec.special_ids(), setup.options);
  spec.sharded = sharded;
  return spec;
}

MemoryPlan plan_memory(const TrainSetup& setup, const DeviceInfo& device, int ranks,
                       std::size_t available) {
  const RunOptions& run = setup.options.run;
  const BatchOptions& batch = setup.options.data.batch;
  MemoryPlan plan = fit_memory(
      {.step = step_spec(setup),
       .unsplit = largest_micro_batch(setup.corpora, batch, ranks),
       .longest = longest_sentence(setup),
       .micro_batch_tokens = run.micro_batch_tokens,
       .last_step = run.train_steps > 0 && run.train_time.empty() ? run.train_steps
                                                                  : std::numeric_limits<int>::max(),
       .sharding = run.shard_optimizer,
       .pretrained = setup.start_kind == StartKind::kFromModel},
      {device, ranks, available});
  const ParamStore& store = setup.model->store();
  if (!store.adapters().empty()) {
    const LoraOptions& lora = setup.options.learning.frozen.lora;
    plan.notes.push_back(fmt::format("LoRA of rank {} and alpha {} trains {} of the parameters",
                                     lora.rank, lora.alpha, store.logical_trainable_size()));
  }
  if (device.is_gpu) note_small_updates(batch, ranks, plan);
  return plan;
}

MemoryPlan plan_memory(const TrainSetup& setup, const Backend& backend,
                       Communicator& communicator) {
  std::size_t available = backend.memory_use().available();
  for (const std::string& other : communicator.all_gather(std::to_string(available))) {
    available = std::min<std::size_t>(available, std::stoull(other));
  }
  MemoryPlan plan = plan_memory(setup, backend.info(), communicator.size(), available);
  communicator.require_same({{"-shard_optimizer", plan.sharded ? "true" : "false"}});
  return plan;
}

std::size_t save_queue_bytes(const TrainSetup& setup) {
  // A small model's whole checkpoint fits, so training goes on at once.
  constexpr std::size_t kLeastBytes = std::size_t{64} << 20;
  return std::max(setup.model->store().logical_size() * sizeof(float) * 3 / 4, kLeastBytes);
}

std::size_t host_bytes_for_weights(const TrainSetup& setup) {
  const std::size_t checkpoint = checkpoint_bytes(step_spec(setup));
  if (setup.options.run.save_format == SaveFormat::kPytorch) return checkpoint;
  // A new model's weights are drawn on the host. A file's pass through it a piece at a time.
  const bool drawn = setup.start_kind == StartKind::kFresh;
  // The tables of a changed vocabulary are in no file.
  const ModelConfig& model = setup.options.model;
  const bool moved =
      setup.start_kind == StartKind::kFromModel && changes_vocabulary(setup.options.run);
  const std::size_t rows = model.src_vocab_size +
                           (model.share_embeddings ? 0 : model.tgt_vocab_size) +
                           (model.share_decoder_embeddings ? 0 : model.tgt_vocab_size);
  return (moved ? rows * model.hidden_size * sizeof(float) : 0) +
         std::max(drawn ? setup.model->store().logical_size() * sizeof(float) : 0,
                  std::min(save_queue_bytes(setup), checkpoint));
}

}  // namespace onmt
