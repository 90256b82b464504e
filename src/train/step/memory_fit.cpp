// Finds the largest micro-batch with which a TrainStep fits a device, or else what would fit.
#include "train/step/memory_fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "onmt/backend/cuda.h"
#include "onmt/backend/gpu_reserves.h"
#include "onmt/backend/planning.h"
#include "onmt/base/units.h"
#include "train/step/train_step.h"

namespace onmt {
namespace {

// The default micro-batch: on a CPU small enough that its activations stay in cache, and on a GPU
// the size beyond which more gains nothing.
constexpr std::int64_t kCachedMicroBatchTokens = 1024;
constexpr std::int64_t kLargeMicroBatchTokens = 32768;
// Settings are proposed only if they leave room for this many, or for all that is wanted.
constexpr std::int64_t kUsefulMicroBatchTokens = 1024;
constexpr int kMostProposedCards = 64;
constexpr std::size_t kMebibyte = std::size_t{1} << 20;

// The first of several ranks that exchange nothing.
class PlanningRank final : public Communicator {
 public:
  explicit PlanningRank(int ranks) : ranks_(ranks) {}

  int rank() const override { return 0; }
  int size() const override { return ranks_; }
  void start_sum(const Span& /*gradients*/) override {}
  void start_scatter_sum(const Span& /*all*/, const Span& /*mine*/) override {}
  void start_gather(const Span& /*mine*/, const Span& /*all*/) override {}
  void finish_sums() override {}
  std::vector<std::string> all_gather(const std::string& mine) override {
    return Words(ranks_, mine);
  }
  void while_busy(const std::function<void()>& work) override { work(); }

 private:
  int ranks_;
};

// A chunk of logits, in a buffer that grows by quarters; partial sums; and the decoder's cache.
std::size_t scratch_allowance(const DeviceInfo& device, int classes, std::int64_t tokens) {
  const std::size_t rows = std::min(device.rows_for(tokens), device.logit_chunk_rows(classes));
  return rows * round_up(classes, kPadMultiple) * size_of(device.dtype) * 5 / 4 + 64 * kMebibyte;
}

// Activations depend only on the row counts, so sentences of any length will do.
MemoryPlan measure_plan(const MemoryDemand& demand, const MemorySupply& supply, bool sharded,
                        std::int64_t tokens) {
  const std::int64_t rows = std::max(tokens, demand.longest);
  const BatchSize limit{rows, std::clamp(demand.unsplit.source_tokens, demand.longest, rows),
                        std::clamp(demand.unsplit.target_tokens, demand.longest, rows)};
  const std::unique_ptr<Backend> backend = make_planning_backend(supply.device);
  PlanningRank rank(supply.ranks);
  StepSpec spec = demand.step;
  spec.sharded = sharded;
  TrainStep train_step(*backend, rank, spec);
  MemoryPlan plan{.limit = {tokens, std::min(limit.source_tokens, tokens),
                            std::min(limit.target_tokens, tokens)},
                  .parameter_bytes = backend->memory_use().allocated,
                  .sharded = sharded};
  train_step.reserve(limit, std::size_t{1} << 46);

  const std::int64_t sentences =
      ceil_div<std::int64_t>(std::max(limit.source_tokens, limit.target_tokens), spec.max_length);
  const std::vector<std::int32_t> ids(spec.max_length);
  const auto length = [&](std::int64_t total, std::int64_t sentence) {
    return std::max<std::int64_t>((total + sentence) / sentences, 1);
  };
  Update update{.micro_batches = {{}}};
  for (std::int64_t i = 0; i < sentences; ++i) {
    update.micro_batches[0].add({std::span(ids).first(length(limit.source_tokens, i)),
                                 std::span(ids).first(length(limit.target_tokens, i) - 1)});
  }
  update.total = update.micro_batches[0].size;
  train_step.train(update, demand.last_step, 0, 0);

  // Other shapes fragment the arena differently.
  plan.activation_bytes = train_step.arena().high_water() + train_step.arena().high_water() / 16;
  plan.scratch_bytes =
      scratch_allowance(supply.device, spec.model.config().tgt_vocab_size, limit.target_tokens);
  return plan;
}

std::int64_t wanted_tokens(const MemoryDemand& demand, const DeviceInfo& device) {
  std::int64_t tokens = demand.micro_batch_tokens;
  if (tokens == 0)
    tokens = device.works_in_cache() ? kCachedMicroBatchTokens : kLargeMicroBatchTokens;
  return std::min(tokens, std::max(demand.unsplit.source_tokens, demand.unsplit.target_tokens));
}

// If none fits, the smallest.
MemoryPlan largest_plan(const MemoryDemand& demand, const MemorySupply& supply, bool sharded) {
  std::int64_t tokens = wanted_tokens(demand, supply.device);
  while (true) {
    MemoryPlan plan = measure_plan(demand, supply, sharded, tokens);
    if (plan.bytes() <= supply.available || tokens <= demand.longest) return plan;
    tokens = std::max(plan.parameter_bytes > supply.available ? 0 : tokens * 7 / 8, demand.longest);
  }
}

bool may_shard(const MemoryDemand& demand, const MemorySupply& supply) {
  return supply.ranks > 1 && demand.sharding != Sharding::kNever &&
         optim::make_optimizer(demand.step.optimizer)->is_elementwise();
}

bool fits_usefully(const MemoryDemand& demand, const MemorySupply& supply) {
  const std::int64_t tokens =
      std::min(wanted_tokens(demand, supply.device), kUsefulMicroBatchTokens);
  return measure_plan(demand, supply, may_shard(demand, supply), tokens).bytes() <=
         supply.available;
}

// A change of the options that saves memory.
struct Saving {
  std::string option;
  std::function<void(MemoryDemand&, MemorySupply&)> apply;
};

// Those that the options do not have already.
std::vector<Saving> possible_savings(const MemoryDemand& demand, const MemorySupply& supply) {
  std::vector<Saving> savings;
  if (supply.device.is_gpu && supply.device.dtype == DType::kF32) {
    savings.push_back(
        {demand.step.model.config().overflows_fp16 ? "-model_dtype bf16" : "-model_dtype fp16",
         [](MemoryDemand&, MemorySupply& on) { on.device.dtype = DType::kF16; }});
  }
  if (supply.ranks > 1 && demand.sharding == Sharding::kNever) {
    savings.push_back({"-shard_optimizer true", [](MemoryDemand& asked, MemorySupply&) {
                         asked.sharding = Sharding::kAlways;
                       }});
  }
  if (demand.step.learning.average_decay > 0) {
    savings.push_back({"-average_decay 0", [](MemoryDemand& asked, MemorySupply&) {
                         asked.step.learning.average_decay = 0;
                       }});
  }
  if (demand.sharding != Sharding::kAlways) {
    savings.push_back({"-optim adafactor", [](MemoryDemand& asked, MemorySupply&) {
                         OptionTable table;
                         asked.step.optimizer.declare(table);
                         table.set("optim", {"adafactor"});
                       }});
  }
  return savings;
}

// The smallest sets of savings with which it fits, as options; one empty text if it needs none.
Words sufficient_savings(const MemoryDemand& demand, const MemorySupply& supply) {
  const std::vector<Saving> savings = possible_savings(demand, supply);
  std::vector<unsigned> sufficient;
  Words spelled;
  for (unsigned set = 0; set < 1U << savings.size(); ++set) {
    if (std::ranges::any_of(sufficient, [&](unsigned part) { return (set & part) == part; }))
      continue;
    MemoryDemand asked = demand;
    MemorySupply on = supply;
    std::string options;
    for (std::size_t i = 0; i < savings.size(); ++i) {
      if ((set >> i & 1) == 0) continue;
      savings[i].apply(asked, on);
      options += " " + savings[i].option;
    }
    if (!fits_usefully(asked, on)) continue;
    sufficient.push_back(set);
    spelled.push_back(options);
  }
  return spelled;
}

Words ways_to_fit(const MemoryDemand& demand, const MemorySupply& supply) {
  Words ways;
  for (const std::string& options : sufficient_savings(demand, supply))
    ways.push_back("with" + options);

  if (const StepSpec& step = demand.step;
      demand.pretrained && step.learning.frozen.lora.layers.empty()) {
    LearningOptions learning = step.learning;
    learning.frozen.lora = {.layers = {"all"}, .rank = 16};
    learning.frozen.encoder = learning.frozen.decoder = false;
    const Transformer adapted(step.model.config(), learning.frozen);
    const MemoryDemand with_lora{
        {adapted, step.decoder_start, step.target_end, step.max_length, step.optimizer, learning},
        demand.unsplit,
        demand.longest,
        demand.micro_batch_tokens,
        demand.last_step,
        demand.sharding};
    const Words found = sufficient_savings(with_lora, supply);
    if (!found.empty()) ways.push_back("with -lora_layers all" + found.front());
  }

  MemorySupply more = supply;
  if (supply.ranks == 1) more.available -= std::min(more.available, kNcclBytes + kWireBytes);
  for (more.ranks *= 2; supply.device.is_gpu && more.ranks <= kMostProposedCards; more.ranks *= 2) {
    if (!may_shard(demand, more) || !fits_usefully(demand, more)) continue;
    ways.push_back(fmt::format("on {} such cards", more.ranks));
    break;
  }
  return ways;
}

[[noreturn]] void refuse_plan(const MemoryDemand& demand, const MemorySupply& supply,
                              const MemoryPlan& smallest) {
  const Words ways = ways_to_fit(demand, supply);
  // A share of every limit goes to recorded graphs.
  const std::size_t lacking = (smallest.bytes() - supply.available) * 16 / 15 / kMebibyte + 1;
  throw DeviceError(fmt::format(
      "training this model needs at least {} on {} besides the context ({} for weights and "
      "optimiser), and {} are available. Raise -gpu_memory by {}M, free the card, or choose a "
      "smaller model or -max_train_length{}{}",
      spelled_bytes(smallest.bytes()), supply.device.name, spelled_bytes(smallest.parameter_bytes),
      spelled_bytes(supply.available), lacking, ways.empty() ? "" : ". It would also fit ",
      fmt::join(ways, ", or ")));
}

}  // namespace

// Sharding leaves the gathering of the weights with nothing to overlap, so `auto` takes it only
// where memory would otherwise halve the micro-batch.
MemoryPlan fit_memory(const MemoryDemand& demand, const MemorySupply& supply) {
  const bool shardable = may_shard(demand, supply);
  MemoryPlan plan = largest_plan(demand, supply, shardable && demand.sharding == Sharding::kAlways);
  const bool cramped =
      plan.bytes() > supply.available ||
      2 * plan.limit.sentences < std::min(wanted_tokens(demand, supply.device),
                                          std::int64_t{8} * supply.device.efficient_rows());
  if (shardable && !plan.sharded && cramped) plan = largest_plan(demand, supply, true);
  if (plan.bytes() > supply.available) refuse_plan(demand, supply, plan);
  if (plan.sharded) {
    plan.notes.push_back(
        fmt::format("The optimiser's state is divided among the {} ranks", supply.ranks));
  }
  return plan;
}

std::size_t gpu_bytes_for_plan(std::size_t limit, int ranks) {
  const std::size_t workspace = gemm_workspace_bytes(0, limit);
  const auto take = [&limit](std::size_t bytes) { limit -= std::min(limit, bytes); };
  take(context_allowance(0));
  take(std::min(limit / kGraphShare, std::size_t{512} << 20));
  take(workspace + (ranks > 1 ? kNcclBytes + kWireBytes : 0));
  return limit;
}

std::size_t checkpoint_bytes(const StepSpec& step) {
  const std::unique_ptr<Backend> backend = make_planning_backend({});
  SoloCommunicator alone;
  Checkpoint shapes;
  Parameters(*backend, alone, step).describe(shapes);
  const ParamStore& store = step.model.store();
  std::size_t values = store.logical_size() - store.logical_trainable_size();
  for (const auto& [name, tensors] : shapes.sections()) {
    for (const auto& named : *tensors) values += named.second.elements();
  }
  return values * sizeof(float);
}

}  // namespace onmt
