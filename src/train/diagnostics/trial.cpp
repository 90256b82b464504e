// Training that is only timed, for bench and tune.
#include "train/diagnostics/trial.h"

#include "onmt/base/stopwatch.h"
#include "train/loop/trainer.h"
#include "train/step/schedule.h"

namespace onmt {
namespace {

constexpr std::uint64_t kTrialSeed = 1;
// A GPU has graphs to record, one for each bucket of row counts that it meets.
constexpr double kGpuWarmUpShare = 0.4;
constexpr double kCpuWarmUpShare = 0.1;

// At least one update, until some rank's clock says `seconds`.
Throughput timed_updates(TrialReplica& trial, Replica& replica, double seconds) {
  Backend& backend = replica.backend;
  const GemmWork before = backend.gemm_work();
  trial.parameters().clear_loss_totals();
  const OptimizerState at_start = trial.parameters().read_counters().optimizer;
  const Stopwatch watch;
  Throughput throughput;
  do {
    const Update update = trial.step();
    throughput.updates += 1;
    throughput.source_tokens += static_cast<double>(update.total.source_tokens);
    throughput.target_tokens += static_cast<double>(update.total.target_tokens);
    throughput.data_wait_seconds += update.seconds_waited;
  } while (!replica.communicator.any(watch.seconds() >= seconds));
  backend.synchronize();
  throughput.seconds = watch.seconds();
  throughput.gemm_flops = backend.gemm_work().flops - before.flops;
  throughput.tensor_core_flops = backend.gemm_work().tensor_core_flops - before.tensor_core_flops;
  throughput.padding_share = trial.padding_share();
  throughput.micro_batch_tokens = trial.plan().limit.target_tokens;
  throughput.peak_bytes = backend.memory_use().peak;
  const DeviceCounters counters = trial.parameters().read_counters();
  throughput.loss = counters.loss.loss / counters.loss.tokens;
  throughput.loss_scale = counters.optimizer.loss_scale;
  throughput.skipped_updates = counters.optimizer.skipped_updates - at_start.skipped_updates;
  throughput.graphs_recorded = backend.graph_use().recorded;
  throughput.graphs_replayed = backend.graph_use().replayed;
  return throughput;
}

}  // namespace

TrialReplica::TrialReplica(const PreparedRun& run, Replica& replica, StreamSetup place,
                           std::unique_ptr<UpdateStream>& stream)
    : setup_(*run.setup),
      replica_(replica),
      stream_(stream),
      plan_(plan_memory(setup_, replica.backend, replica.communicator)),
      train_step_(replica.backend, replica.communicator, step_spec(setup_, plan_.sharded)) {
  train_step_.reserve(plan_.limit, plan_.activation_bytes);
  replica.communicator.while_busy([&] {
    Parameters& parameters = train_step_.parameters();
    parameters.load(starting_weights(setup_, run.start, kTrialSeed), run.start.training);
    // Unscaled, most of fp16's gradients would be zero, and a GPU multiplies zeros faster.
    parameters.write_counters(
        {.optimizer = {.loss_scale = parameters.loss_scale_from(run.start.state.optimizer)}});
    if (replica.local_index != 0) return;
    BatchOptions endless = setup_.options.data.batch;
    endless.single_pass = false;
    endless.max_epochs = 0;
    place.seed = kTrialSeed;
    place.micro_batch_limit = plan_.limit;
    stream = std::make_unique<UpdateStream>(setup_.corpora, setup_.codec, endless, place);
  });
  replica.communicator.barrier();
}

Update TrialReplica::step() {
  Update update = take_update(*stream_, replica_).value();
  ++step_;
  const TrainOptions& options = setup_.options;
  train_step_.train(update, step_, kTrialSeed,
                    learning_rate_at(options.optimizer, options.model.hidden_size, step_));
  return update;
}

Throughput measure_throughput(const PreparedRun& run, Devices& devices, double seconds) {
  const StreamSetup place{.ranks = devices.world_size(),
                          .first_local_rank = devices.first_rank(),
                          .local_ranks = devices.local_count(),
                          .divides_work = true};
  const double warm_up = seconds * (devices.on_gpu() ? kGpuWarmUpShare : kCpuWarmUpShare);
  std::unique_ptr<UpdateStream> stream;
  Throughput result;
  devices.run([&](Replica& replica) {
    TrialReplica trial(run, replica, place, stream);
    const Throughput first = timed_updates(trial, replica, 0);
    if (replica.communicator.any(first.seconds < warm_up)) {
      timed_updates(trial, replica, warm_up - first.seconds);
    }
    Throughput throughput = timed_updates(trial, replica, seconds - warm_up);
    throughput.first_loss = first.loss;
    if (replica.local_index == 0) result = throughput;
  });
  return result;
}

GemmTimings time_gemms(const PreparedRun& run, const Devices& devices, double seconds) {
  // Enough updates to include the usual sizes of micro-batch.
  constexpr int kUpdates = 8;
  const std::unique_ptr<Backend> card = devices.open();
  SoloCommunicator alone;
  Replica replica{*card, alone};
  std::unique_ptr<UpdateStream> stream;
  TrialReplica trial(run, replica, {.ranks = devices.world_size()}, stream);
  const Stopwatch watch;
  return dynamic_cast<GemmTuning&>(*card).time_gemms(
      [&] {
        for (int update = 0; update < kUpdates && watch.seconds() < seconds; ++update) trial.step();
      },
      seconds);
}

}  // namespace onmt
