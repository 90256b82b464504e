#include "train/trial.h"

#include "onmt/base/stopwatch.h"
#include "train/schedule.h"

namespace onmt {
namespace {

constexpr std::uint64_t kTrialSeed = 1;
// A GPU has graphs to record, one for each bucket of row counts that it meets.
constexpr double kGpuWarmUpShare = 0.4;
constexpr double kCpuWarmUpShare = 0.1;

// At least one update, until some rank's clock says `seconds`.
Pace timed_updates(TrialReplica& trial, Replica& replica, double seconds) {
  Backend& backend = replica.backend;
  const GemmWork before = backend.gemm_work();
  const Stopwatch watch;
  Pace pace;
  do {
    const Update update = trial.step();
    pace.updates += 1;
    pace.source_tokens += static_cast<double>(update.total.source_tokens);
    pace.target_tokens += static_cast<double>(update.total.target_tokens);
    pace.data_wait_seconds += update.seconds_waited;
  } while (!replica.communicator.any(watch.seconds() >= seconds));
  backend.synchronize();
  pace.seconds = watch.seconds();
  pace.gemm_flops = backend.gemm_work().flops - before.flops;
  pace.tensor_core_flops = backend.gemm_work().tensor_core_flops - before.tensor_core_flops;
  pace.filler_share = trial.filler_share();
  pace.micro_batch_tokens = trial.plan().limit.target_tokens;
  pace.peak_bytes = backend.memory_use().peak;
  return pace;
}

}  // namespace

TrialReplica::TrialReplica(const Job& job, Replica& replica, StreamSetup place,
                           std::unique_ptr<UpdateStream>& stream)
    : job_(job),
      replica_(replica),
      stream_(stream),
      plan_(plan_memory(job, replica.backend, replica.communicator)),
      stepper_(replica.backend, replica.communicator, job) {
  stepper_.reserve(plan_.limit, plan_.activation_bytes);
  replica.communicator.while_busy([&] {
    Parameters& parameters = stepper_.parameters();
    parameters.load(starting_weights(job, job.start, kTrialSeed), job.start.training);
    parameters.write_counters({});
    if (replica.local_index != 0) return;
    BatchOptions endless = job.options.data.batch;
    endless.single_pass = false;
    endless.max_epochs = 0;
    place.seed = kTrialSeed;
    place.micro_batch_limit = plan_.limit;
    stream = std::make_unique<UpdateStream>(job.corpora, job.codec, endless, place);
  });
  replica.communicator.barrier();
}

Update TrialReplica::step() {
  std::optional<Update> update;
  replica_.communicator.while_busy([&] { update = stream_->next(replica_.local_index); });
  ++step_;
  const TrainOptions& options = job_.options;
  stepper_.train(update.value(), step_, kTrialSeed,
                 learning_rate_at(options.optimizer, options.model.hidden_size, step_));
  return std::move(*update);
}

Pace measure_pace(const Job& job, Devices& devices, double seconds) {
  const StreamSetup place{.ranks = devices.world_size(),
                          .first_local_rank = devices.first_rank(),
                          .local_ranks = devices.local_count()};
  const double warm_up = seconds * (devices.on_gpu() ? kGpuWarmUpShare : kCpuWarmUpShare);
  std::unique_ptr<UpdateStream> stream;
  Pace result;
  devices.run([&](Replica& replica) {
    TrialReplica trial(job, replica, place, stream);
    timed_updates(trial, replica, warm_up);
    const Pace pace = timed_updates(trial, replica, seconds - warm_up);
    if (replica.local_index == 0) result = pace;
  });
  return result;
}

}  // namespace onmt
