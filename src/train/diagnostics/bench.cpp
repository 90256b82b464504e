// The work of `onmt bench`: times updates and each of their operations.
#include "onmt/train/bench.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "onmt/base/units.h"
#include "train/diagnostics/device_limits.h"
#include "train/diagnostics/trial.h"

namespace onmt {
namespace {

// All calls of one operation in an update.
struct Timing {
  std::string name;
  int calls = 0;
  double seconds = 0;
  double floor_seconds = 0;
  Work work;
};

struct Profile {
  DeviceInfo device;
  DeviceLimits limits;
  std::vector<Timing> timings;  // the slowest first
  double floor_seconds_per_token = 0;
};

std::string label_of(const Operation& operation) {
  const auto* gemm = std::get_if<GemmArgs>(&operation.args);
  if (gemm == nullptr) return operation.name;
  if (gemm->transpose_a) return "gemm_weight_gradient";
  return gemm->transpose_b ? "gemm" : "gemm_input_gradient";
}

// Rank 0's share of an update, with no exchange.
Profile profile_update(const PreparedRun& run, const Devices& devices) {
  const std::unique_ptr<Backend> backend = devices.open();
  Profile profile{backend->info(), measure_limits(*backend)};
  std::map<std::string, Timing> by_name;
  MeteredBackend metered(*backend, [&](const Operation& operation) {
    Timing& timing = by_name[label_of(operation)];
    ++timing.calls;
    timing.seconds += seconds_of(*backend, operation.run);
    timing.floor_seconds += profile.limits.floor_seconds(operation.least);
    timing.work += operation.least;
  });
  SoloCommunicator alone;
  Replica replica{metered, alone};
  std::unique_ptr<UpdateStream> stream;
  TrialReplica trial(run, replica, {.ranks = devices.world_size()}, stream);
  trial.step();
  by_name.clear();
  const auto tokens = static_cast<double>(trial.step().total.target_tokens);
  for (auto& [name, timing] : by_name) {
    timing.name = name;
    profile.floor_seconds_per_token += timing.floor_seconds / tokens;
    profile.timings.push_back(timing);
  }
  std::ranges::sort(profile.timings, std::greater(), &Timing::seconds);
  return profile;
}

nlohmann::ordered_json result_of(const Throughput& throughput, const Profile& profile,
                                 int devices) {
  const double seconds_per_update = throughput.seconds / throughput.updates;
  nlohmann::ordered_json result = {
      {"device", profile.device.name},
      {"devices", devices},
      {"dtype", name_of(profile.device.dtype)},
      {"updates", static_cast<int>(throughput.updates)},
      {"tgt_tokens_per_s", throughput.target_tokens_per_second()},
      {"src_tokens_per_s", throughput.source_tokens / throughput.seconds},
      {"tgt_tokens_per_update", throughput.target_tokens / throughput.updates},
      {"micro_batch_tokens", throughput.micro_batch_tokens},
      {"seconds_per_update", seconds_per_update},
      {"floor_seconds_per_update",
       profile.floor_seconds_per_token * throughput.target_tokens / throughput.updates},
      {"data_wait", throughput.data_wait_seconds / throughput.seconds},
      {"padding", throughput.padding_share},
      {"gemm_flops_per_s", throughput.gemm_flops / throughput.seconds},
      {"tensor_core_share", throughput.tensor_core_flops / throughput.gemm_flops},
      {"peak_bytes", throughput.peak_bytes},
      {"first_xent", throughput.first_loss},
      {"xent", throughput.loss},
      {"loss_scale", throughput.loss_scale},
      {"skipped_updates", throughput.skipped_updates},
      {"graphs_recorded", throughput.graphs_recorded},
      {"graphs_replayed", throughput.graphs_replayed},
      {"measured_gemm_flops_per_s", profile.limits.flops_per_second},
      {"measured_copy_bytes_per_s", profile.limits.bytes_per_second}};
  for (const Timing& timing : profile.timings) {
    result["operations"].push_back(
        {{"name", timing.name},
         {"calls", timing.calls},
         {"seconds", timing.seconds},
         {"floor_seconds", timing.floor_seconds},
         {"bound_by", profile.limits.is_bound_by_bytes(timing.work) ? "bytes" : "operations"},
         {"flops", timing.work.flops()},
         {"bytes", timing.work.bytes()}});
  }
  return result;
}

std::string table_of(const nlohmann::ordered_json& result, bool on_gpu) {
  const auto number = [&](const char* name) { return result.at(name).get<double>(); };
  const auto row = [](const std::string& name, const std::string& calls, double seconds,
                      double floor, const std::string& bound_by) {
    return fmt::format("{:<22}{:>6}{:>11.3f}{:>11.3f}{:>9.0f}%  {}\n", name, calls, 1e3 * seconds,
                       1e3 * floor, 100 * floor / seconds, bound_by);
  };
  std::string text = fmt::format(
      "{}: measured at {:.0f} GFLOP/s in a square GEMM and {:.0f} GB/s in a copy\n\n"
      "{:<22}{:>6}{:>11}{:>11}{:>10}  bound by\n",
      result.at("device").get<std::string>(), number("measured_gemm_flops_per_s") / 1e9,
      number("measured_copy_bytes_per_s") / 1e9, "operation", "calls", "ms", "floor ms", "reached");
  for (const auto& timing : result.at("operations")) {
    text += row(timing.at("name"), timing.at("calls").dump(), timing.at("seconds"),
                timing.at("floor_seconds"), timing.at("bound_by"));
  }
  text += row("whole update", "", number("seconds_per_update"), number("floor_seconds_per_update"),
              "both");
  text += fmt::format(
      "\n{:.0f} target tokens/s on {} device(s), over {} updates of {:.0f} tokens\n"
      "Per device: {:.0f} GFLOP/s in GEMMs, padding {:.1f}% of rows, peak memory {}\n",
      number("tgt_tokens_per_s"), number("devices"), number("updates"),
      number("tgt_tokens_per_update"), number("gemm_flops_per_s") / 1e9, 100 * number("padding"),
      spelled_bytes(result.at("peak_bytes")));
  if (on_gpu) {
    text += fmt::format("Tensor Cores: {:.1f}% of GEMM work\n", 100 * number("tensor_core_share"));
    text += fmt::format("In {} at loss scale {:g}; {} graphs recorded and {} replayed\n",
                        result.at("dtype").get<std::string>(), number("loss_scale"),
                        number("graphs_recorded"), number("graphs_replayed"));
  }
  if (number("skipped_updates") > 0) {
    text += fmt::format("{} of the timed updates were skipped, which makes them look faster\n",
                        number("skipped_updates"));
  }
  return text;
}

}  // namespace

std::string bench_training(TrainOptions& options, OptionTable& table, double seconds,
                           bool as_json) {
  options.normalize(table);
  corpus_specs(options.data.corpus);
  Devices devices(options.devices, options.run.model_dtype);
  const PreparedRun run = prepare_run(options, table, devices, SetupRole::kTrial);
  const Throughput throughput = measure_throughput(run, devices, seconds);
  if (devices.first_rank() != 0) return {};
  const nlohmann::ordered_json result =
      result_of(throughput, profile_update(run, devices), devices.world_size());
  return as_json ? result.dump(2) + '\n' : table_of(result, devices.on_gpu());
}

}  // namespace onmt
