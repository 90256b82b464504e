#include "train/memory_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "onmt/backend/planning.h"
#include "onmt/data/update_stream.h"
#include "train/stepper.h"

namespace onmt {
namespace {

// On the CPU, activations of a small micro-batch stay in cache. On a GPU, larger ones gain nothing.
constexpr std::int64_t kCpuMicroBatchTokens = 1024;
constexpr std::int64_t kGpuMicroBatchTokens = 32768;
constexpr std::size_t kMebibyte = std::size_t{1} << 20;

// The rows of the longest sentence that training can meet. A token has at least one byte.
std::int64_t longest_sentence(const Job& job) {
  constexpr std::int64_t kAddedTokens = 16;
  std::int64_t bytes = 0;
  for (const auto* corpora : {&job.corpora.training, &job.corpora.validation}) {
    for (const Corpus& corpus : *corpora) {
      for (const Side side : kSides) bytes = std::max(bytes, corpus.size(side).longest_line_bytes);
    }
  }
  return std::min<std::int64_t>(bytes + kAddedTokens, job.options.data.batch.max_train_length);
}

// Chunks of logits, GEMM workspace, partial sums, exchange buffers and the decoder's cache.
std::size_t scratch_allowance(const Job& job, const DeviceInfo& device, int ranks, int rows) {
  const auto words = static_cast<std::size_t>(job.options.model.tgt_vocab_size);
  const std::size_t logits = std::min(rows * words * size_of(device.dtype), 256 * kMebibyte);
  const std::size_t exchange = ranks > 1 ? 2 * job.model->store().trainable_size() : 0;
  return logits + exchange + 64 * kMebibyte;
}

// Activations depend only on the row counts, so sentences of any length will do.
MemoryPlan measure_plan(const Job& job, const DeviceInfo& device, int ranks,
                        const BatchSize& limit) {
  const std::unique_ptr<Backend> backend = make_planning_backend(device);
  SoloCommunicator alone;
  Stepper stepper(*backend, alone, job);
  MemoryPlan plan{.limit = limit, .parameter_bytes = backend->memory_use().allocated};
  stepper.reserve(limit, std::size_t{1} << 46);

  const std::int64_t longest = job.options.data.batch.max_train_length;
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
  const int last_step = job.options.run.train_steps;
  stepper.train(update, last_step > 0 ? last_step : std::numeric_limits<int>::max(), 0, 0);

  // Other shapes fragment the arena differently.
  plan.activation_bytes = stepper.arena().high_water() + stepper.arena().high_water() / 16;
  plan.scratch_bytes =
      scratch_allowance(job, device, ranks, rows_for(limit.target_tokens, device.is_gpu));
  plan.flops_per_target_token =
      backend->gemm_work().flops / static_cast<double>(update.total.target_tokens);
  return plan;
}

}  // namespace

std::string spelled_bytes(std::size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / kMebibyte;
  return mebibytes < 1024 ? fmt::format("{:.0f} MiB", mebibytes)
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

MemoryPlan plan_memory(const Job& job, const DeviceInfo& device, int ranks, std::size_t available) {
  const BatchSize unsplit = largest_micro_batch(job.corpora, job.options.data.batch, ranks);
  const std::int64_t longest = longest_sentence(job);
  std::int64_t tokens = job.options.run.micro_batch_tokens;
  if (tokens == 0) tokens = device.is_gpu ? kGpuMicroBatchTokens : kCpuMicroBatchTokens;
  tokens = std::min(tokens, std::max(unsplit.source_tokens, unsplit.target_tokens));
  while (true) {
    const std::int64_t rows = std::max(tokens, longest);
    MemoryPlan plan = measure_plan(job, device, ranks,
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

MemoryPlan plan_memory(const Job& job, const Backend& backend, Communicator& communicator) {
  const MemoryUse use = backend.memory_use();
  std::size_t available = use.limit - std::min(use.allocated, use.limit);
  for (const std::string& other : communicator.all_gather(std::to_string(available))) {
    available = std::min<std::size_t>(available, std::stoull(other));
  }
  return plan_memory(job, backend.info(), communicator.size(), available);
}

}  // namespace onmt
