// The log lines that open and close a job.
#include "train/reporting/summary.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

#include "onmt/backend/cpu.h"
#include "onmt/base/units.h"
#include "onmt/data/mix.h"
#include "train/reporting/reporter.h"
#include "train/setup/continuation.h"

namespace onmt {
namespace {

// Below this share of the time, an activity is not worth tuning.
constexpr double kNoteworthyShare = 0.1;

rusage process_usage() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage;
}

std::string spelled_options(const OptionTable& table, const Words& names) {
  Words parts;
  for (const std::string& name : names) {
    parts.push_back("-" + name + " " + spelled(table.find(name)->value()));
  }
  return spelled(parts);
}

std::string advice_for_compute(const TrainSetup& setup, const DeviceInfo& device) {
  if (!device.is_gpu) return "a GPU (-gpuid) or more cores (-threads) would help";
  if (setup.options.run.model_dtype == Precision::kFp32) return "-model_dtype fp16 would help";
  return "more GPUs (-gpuid) would help, and `onmt tune` finds the fastest settings";
}

std::string advice_for_data(const TrainSetup& setup, const TimeShares& time) {
  if (2 * setup.corpus_seconds > time[Activity::kDataWait]) {
    return "the corpus was slow to read before the first update; a file on a local disk would "
           "help, since its index is kept for the next job and a pipe's is not";
  }
  return "more -loader_threads or -token_cache_mb, cheaper -transforms or a local disk would help";
}

std::string bottleneck(const TrainSetup& setup, const TimeShares& time, const DeviceInfo& device) {
  const std::array<std::string, kActivityNames.size()> verdicts = {
      "waiting for data; " + advice_for_data(setup, time),
      "compute, as it should be; " + advice_for_compute(setup, device),
      "gradient exchange; a larger -tokens_per_update or -accum_count would help",
      "validation; a larger -valid_steps or fewer -valid_metrics would help",
      "saving; a larger -save_checkpoint_steps or a faster disk would help"};
  TimeShares overheads = time;
  overheads[Activity::kCompute] = kNoteworthyShare * time.total();
  return verdicts[std::ranges::max_element(overheads.seconds) - overheads.seconds.begin()];
}

}  // namespace

std::vector<std::string> describe_setup(const TrainSetup& setup, const MemoryPlan& plan) {
  const ModelConfig& model = setup.options.model;
  Words recipe = {"optim", "learning_rate", "decay_method", "warmup_steps", "dropout"};
  if (setup.options.optimizer.cooldown > 0) recipe.emplace_back("cooldown");
  if (setup.options.learning.dropout_steps.size() > 1) recipe.emplace_back("dropout_steps");
  const Words batches = setup.options.data.batch.tokens_per_update > 0
                            ? Words{"tokens_per_update"}
                            : Words{"batch_size", "batch_type", "accum_count"};
  recipe.insert(recipe.end(), batches.begin(), batches.end());
  if (setup.options.data.batch.mix_temperature > 0) recipe.emplace_back("mix_temperature");
  recipe.insert(recipe.end(), {"batch_size_multiple", "train_steps", "seed"});
  Words shape = {"enc_layers", "dec_layers", "hidden_size", "heads", "transformer_ff"};
  if (model.max_relative_positions != 0) shape.emplace_back("max_relative_positions");
  Words lines = {
      fmt::format(" * src vocab size = {}", model.src_vocab_size),
      fmt::format(" * tgt vocab size = {}", model.tgt_vocab_size),
      fmt::format("* number of parameters: {}", setup.model->store().logical_size()),
      "Model: " + spelled_options(setup.table, shape),
      "Recipe: " + spelled_options(setup.table, recipe),
      fmt::format("Memory per device: {} for weights and optimiser, {} for micro-batches of up "
                  "to {} source and {} target tokens",
                  spelled_bytes(plan.parameter_bytes), spelled_bytes(plan.activation_bytes),
                  plan.limit.source_tokens, plan.limit.target_tokens)};
  lines.insert(lines.end(), plan.notes.begin(), plan.notes.end());
  const Words mix = describe_mix(setup.corpora.training, setup.codec.recipe().options.transforms,
                                 setup.options.data.batch);
  lines.insert(lines.end(), mix.begin(), mix.end());
  return lines;
}

std::string describe_padding(const ModelConfig& model) {
  Words parts;
  for (const auto& [name, size] : {std::pair{"width", model.hidden_size},
                                   {"head size", model.head_size()},
                                   {"feed-forward", model.transformer_ff},
                                   {"source vocabulary", model.src_vocab_size},
                                   {"target vocabulary", model.tgt_vocab_size}}) {
    const int padded = round_up(size, kPadMultiple);
    parts.push_back(padded == size ? fmt::format("{} {}", name, size)
                                   : fmt::format("{} {} -> {}", name, size, padded));
  }
  return fmt::format("Padded to multiples of 8, as are the rows of each batch: {}",
                     fmt::join(parts, ", "));
}

std::string describe_tensor_cores(const DeviceInfo& device, const GemmWork& work) {
  const std::string share =
      fmt::format("Tensor Cores: {:.1f}% of {} GEMM work",
                  100 * work.tensor_core_flops / work.flops, name_of(device.dtype));
  if (device.dtype == DType::kF32) {
    return share + ", because fp32 does not use them; give -model_dtype fp16 (or bf16)";
  }
  if (work.first_without_tensor_cores.empty()) return share + ", by cuBLASLt's algorithm flags";
  return share + ". The first without them: " + work.first_without_tensor_cores;
}

std::string describe_work(const RunState& state) {
  return fmt::format(
      "Work: {} of GEMMs in {}", spelled_flop(state.flop),
      state.flop_from_step > 0
          ? fmt::format("the updates after step {}, when counting began", state.flop_from_step)
          : "the whole run's updates");
}

double process_cpu_seconds() {
  const rusage usage = process_usage();
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

std::vector<std::string> describe_time(const TrainSetup& setup, const TimeShares& time,
                                       const Backend& backend, double cpu_seconds) {
  constexpr std::array kLabels = {"data wait", "compute", "gradient exchange", "validation",
                                  "saving"};
  TimeShares with_start = time;
  with_start[Activity::kDataWait] += setup.corpus_seconds;
  Words shares;
  for (std::size_t i = 0; i < kLabels.size(); ++i) {
    shares.push_back(fmt::format("{} {:.1f}%", kLabels[i], 100 * with_start.share(i)));
  }
  std::string use =
      fmt::format("Use: CPU {:.0f}% of {} cores, peak memory {}",
                  100 * cpu_seconds / time.total() / available_cores(), available_cores(),
                  spelled_bytes(static_cast<std::size_t>(process_usage().ru_maxrss) * 1024));
  const DeviceInfo& device = backend.info();
  if (device.is_gpu) {
    const double flops_per_second = backend.gemm_work().flops / time.total();
    use += fmt::format("; {}: {:.1f} TFLOP/s", device.name, flops_per_second / 1e12);
    if (device.peak_flops > 0) {
      use += fmt::format(" ({:.0f}% of its peak)", 100 * flops_per_second / device.peak_flops);
    }
    use += ", peak memory " + spelled_bytes(backend.memory_use().peak);
  }
  return {fmt::format("Time: {} in this job; {}", spelled_duration(with_start.total()),
                      fmt::join(shares, ", ")),
          "Bottleneck: " + bottleneck(setup, with_start, device), use};
}

}  // namespace onmt
