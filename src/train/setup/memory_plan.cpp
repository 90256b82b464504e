// Plans a device's memory, and the micro-batch that fits it.
#include "train/setup/memory_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "onmt/backend/planning.h"
#include "onmt/base/units.h"
#include "onmt/data/update_stream.h"
#include "train/step/train_step.h"

namespace onmt {
namespace {

// On the CPU, activations of a small micro-batch stay in cache. On a GPU, larger ones gain nothing.
constexpr std::int64_t kCpuMicroBatchTokens = 1024;
constexpr std::int64_t kGpuMicroBatchTokens = 32768;
constexpr std::size_t kMebibyte = std::size_t{1} << 20;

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

// Chunks of logits, GEMM workspace, partial sums, exchange buffers and the decoder's cache.
std::size_t scratch_allowance(const TrainSetup& setup, const DeviceInfo& device, int ranks,
                              int rows) {
  const auto words = static_cast<std::size_t>(setup.options.model.tgt_vocab_size);
  const std::size_t logits = std::min(rows * words * size_of(device.dtype), 256 * kMebibyte);
  const std::size_t exchange = ranks > 1 ? 2 * setup.model->store().trainable_size() : 0;
  return logits + exchange + 64 * kMebibyte;
}

// Activations depend only on the row counts, so sentences of any length will do.
MemoryPlan measure_plan(const TrainSetup& setup, const DeviceInfo& device, int ranks,
                        const BatchSize& limit) {
  const std::unique_ptr<Backend> backend = make_planning_backend(device);
  SoloCommunicator alone;
  TrainStep train_step(*backend, alone, step_spec(setup));
  MemoryPlan plan{.limit = limit, .parameter_bytes = backend->memory_use().allocated};
  train_step.reserve(limit, std::size_t{1} << 46);

  const std::int64_t longest = setup.options.data.batch.max_train_length;
  const std::int64_t sentences =
      ceil_div(std::max(limit.source_tokens, limit.target_tokens), longest);
  const std::vector<std::int32_t> ids(longest);
  const auto length = [&](std::int64_t tokens, std::int64_t sentence) {
    return std::max<std::int64_t>((tokens + sentence) / sentences, 1);
  };
  Update update{.micro_batches = {{}}};
  for (std::int64_t i = 0; i < sentences; ++i) {
    update.micro_batches[0].add({std::span(ids).first(length(limit.source_tokens, i)),
                                 std::span(ids).first(length(limit.target_tokens, i) - 1)});
  }
  update.total = update.micro_batches[0].size;
  // The last update needs the most, since R-Drop may have begun by then.
  const int last_step = setup.options.run.train_time.empty() ? setup.options.run.train_steps : 0;
  train_step.train(update, last_step > 0 ? last_step : std::numeric_limits<int>::max(), 0, 0);

  // Other shapes fragment the arena differently.
  plan.activation_bytes = train_step.arena().high_water() + train_step.arena().high_water() / 16;
  plan.scratch_bytes =
      scratch_allowance(setup, device, ranks, device.rows_for(limit.target_tokens));
  return plan;
}

}  // namespace

StepSpec step_spec(const TrainSetup& setup) {
  return StepSpec::of(*setup.model, setup.codec.special_ids(), setup.options);
}

MemoryPlan plan_memory(const TrainSetup& setup, const DeviceInfo& device, int ranks,
                       std::size_t available) {
  const BatchSize unsplit = largest_micro_batch(setup.corpora, setup.options.data.batch, ranks);
  const std::int64_t longest = longest_sentence(setup);
  std::int64_t tokens = setup.options.run.micro_batch_tokens;
  if (tokens == 0) tokens = device.is_gpu ? kGpuMicroBatchTokens : kCpuMicroBatchTokens;
  tokens = std::min(tokens, std::max(unsplit.source_tokens, unsplit.target_tokens));
  while (true) {
    const std::int64_t rows = std::max(tokens, longest);
    MemoryPlan plan = measure_plan(setup, device, ranks,
                                   {rows, std::clamp(unsplit.source_tokens, longest, rows),
                                    std::clamp(unsplit.target_tokens, longest, rows)});
    if (plan.bytes() <= available) {
      plan.limit = {tokens, std::min(plan.limit.source_tokens, tokens),
                    std::min(plan.limit.target_tokens, tokens)};
      return plan;
    }
    if (tokens <= longest) {
      // A share of every limit goes to recorded graphs.
      const std::size_t lacking = (plan.bytes() - available) * 16 / 15 / kMebibyte + 1;
      throw DeviceError(fmt::format(
          "training this model needs at least {} on {} besides the context ({} for weights and "
          "optimiser), and {} are available. Raise -gpu_memory by {}M, free the card, or choose a "
          "smaller model or -max_train_length",
          spelled_bytes(plan.bytes()), device.name, spelled_bytes(plan.parameter_bytes),
          spelled_bytes(available), lacking));
    }
    tokens = std::max(tokens * 7 / 8, longest);
  }
}

MemoryPlan plan_memory(const TrainSetup& setup, const Backend& backend,
                       Communicator& communicator) {
  const MemoryUse use = backend.memory_use();
  std::size_t available = use.limit - std::min(use.allocated, use.limit);
  for (const std::string& other : communicator.all_gather(std::to_string(available))) {
    available = std::min<std::size_t>(available, std::stoull(other));
  }
  return plan_memory(setup, backend.info(), communicator.size(), available);
}

}  // namespace onmt
