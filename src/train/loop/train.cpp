// Starts, continues or finishes a run.
#include "onmt/train/train.h"

#include <fmt/format.h>

#include <numeric>
#include <random>

#include "onmt/base/log.h"
#include "onmt/base/random.h"
#include "train/loop/trainer.h"
#include "train/reporting/summary.h"
#include "train/setup/continuation.h"

namespace onmt {
namespace {

// What the replicas of one process share. Local replica 0 changes it, between barriers.
struct Process {
  PreparedRun& run;
  OptionTable& table;  // for the seed alone
  const Devices& devices;
  const Preemption& preemption;
  std::unique_ptr<UpdateStream> stream;
  TensorMap weights;  // to start from
  bool has_history = false;
  Outcome outcome = Outcome::kFinished;
};

std::vector<Fingerprint> fingerprints_of(const TrainSetup& setup, const StartingPoint& start) {
  std::vector<Fingerprint> all = {{"the training text", start.state.corpus},
                                  {"the validation text", start.state.validation},
                                  {"the saved step", std::to_string(start.training.step)}};
  for (const Option& option : setup.table.options()) {
    const bool shapes_collectives =
        option.name() == "report_every" || option.name() == "save_checkpoint_steps" ||
        option.name() == "valid_samples" || option.name() == "model_dtype";
    if (option.kind() == OptionClass::kFree && !shapes_collectives) continue;
    all.push_back({"-" + option.name(), spelled(option.value())});
  }
  std::uint64_t text = 0;
  for (const auto& [name, bytes] : setup.codec.to_blobs()) text = stable_hash(bytes, text);
  all.push_back({"the vocabulary and subword model", fmt::format("{:016x}", text)});
  for (const auto& [name, weights] : start.state.origins) all.push_back({"-train_from", weights});
  return all;
}

// One replica's life in a job: settle what the ranks must agree on, then train, rolling back as
// often as is allowed.
class ReplicaJob {
 public:
  ReplicaJob(Process& process, Replica& replica)
      : process_(process),
        setup_(*process.run.setup),
        start_(process.run.start),
        replica_(replica),
        link_(replica.communicator) {}

  void run() {
    link_.require_same(fingerprints_of(setup_, start_));
    const std::string drawn = link_.broadcast(std::to_string(std::random_device()() >> 1));
    plan_ = plan_memory(setup_, replica_.backend, link_);
    TrainStep train_step(replica_.backend, link_, step_spec(setup_));
    train_step.reserve(plan_.limit, plan_.activation_bytes);
    once_per_process([&] {
      if (setup_.options.run.seed < 0) {
        process_.table.offer("seed", {drawn}, OptionSource::kFixed);
      }
      ++start_.state.jobs;
      open_start();
      if (link_.rank() != 0) return;
      take_over_run(process_.run);
      announce();
    });
    Preemption::begin_training();
    const double cpu_seconds_before = process_cpu_seconds();
    while (!attempt(train_step)) {
    }
    if (link_.rank() != 0 || process_.outcome == Outcome::kAlreadyFinished) return;
    for (const std::string& line : describe_time(setup_, time_, replica_.backend,
                                                 process_cpu_seconds() - cpu_seconds_before)) {
      log::info(line);
    }
  }

 private:
  void once_per_process(const std::function<void()>& work) {
    link_.barrier();
    if (replica_.local_index == 0) link_.while_busy(work);
    link_.barrier();
  }

  void open_start() {
    const auto seed = static_cast<std::uint64_t>(setup_.options.run.seed);
    process_.stream.reset();
    process_.stream = std::make_unique<UpdateStream>(
        setup_.corpora, setup_.codec, setup_.options.data.batch,
        StreamSetup{.seed = seed,
                    .cursor = start_.state.cursor,
                    .completed_steps = start_.training.step,
                    .ranks = link_.size(),
                    .first_local_rank = process_.devices.first_rank(),
                    .local_ranks = process_.devices.local_count(),
                    .micro_batch_limit = plan_.limit});
    process_.weights = starting_weights(setup_, start_, seed);
  }

  void announce() const {
    if (!setup_.start_path.empty()) log::info("Loading checkpoint from " + setup_.start_path);
    if (setup_.start_kind == StartKind::kResumed) {
      log::info(fmt::format("Resuming the run {} after step {}", setup_.files.prefix(),
                            start_.training.step));
    }
    for (const std::string& line : describe_setup(setup_, plan_)) log::info(line);
    if (setup_.options.run.keep_checkpoint == 0) log::warning("-keep_checkpoint 0 saves nothing");
    if (!replica_.backend.info().is_gpu) {
      log::info("Starting training on CPU");
      return;
    }
    log::info(describe_padding(setup_.options.model));
    std::vector<int> ranks(link_.size());
    std::iota(ranks.begin(), ranks.end(), 0);
    // OpenNMT-py's line lists ranks, which a user of -gpuid would take for the wrong cards.
    const char* note = setup_.options.devices.gpuid.empty() ? "" : " (ranks; the cards are above)";
    log::info(fmt::format("Starting training on GPU: [{}]{}", fmt::join(ranks, ", "), note));
  }

  // Returns false after a rollback.
  bool attempt(TrainStep& train_step) {
    const StartingPoint& start = start_;
    bool has_optimizer_state = false;
    link_.while_busy([&] {
      has_optimizer_state = train_step.parameters().load(process_.weights, start.training);
    });
    RunState state = start.state;
    state.optimizer.applied_updates = has_optimizer_state ? start.training.adam_steps : 0;
    Trainer trainer({setup_, replica_, train_step, *process_.stream, process_.preemption,
                     plan_.limit, time_, process_.run.lock.get()},
                    std::move(state), start.training.step, process_.has_history);
    once_per_process([&] {
      // What is in the run's files can be read again, so it need not stay in memory.
      process_.weights.clear();
      if (process_.has_history) start_ = {};
    });
    const Outcome outcome = trainer.run();
    if (outcome == Outcome::kDiverged) {
      once_per_process([&] {
        if (link_.rank() != 0) return;
        set_aside_diverged_checkpoints(setup_.files, trainer.state(), trainer.step());
      });
      once_per_process([&] { roll_back(trainer); });
      return false;
    }
    if (replica_.local_index == 0) process_.outcome = outcome;
    if (link_.rank() == 0) log::info(closing_line(trainer, outcome));
    return true;
  }

  void roll_back(const Trainer& failed) {
    const RunState& last = failed.state();
    if (last.rollbacks >= setup_.options.run.max_rollbacks) {
      throw RunError(fmt::format(
          "training diverged by step {}, after {} rollback(s): its gradients are not finite. The "
          "saved checkpoints are intact. Lower -learning_rate, raise -warmup_steps, set "
          "-max_grad_norm, or use -model_dtype bf16 or fp32",
          failed.step(), last.rollbacks));
    }
    if (std::optional<Checkpoint> newest = setup_.files.load_newest()) {
      start_ = StartingPoint::of(std::move(*newest));
      process_.has_history = true;
    }
    require(!process_.has_history || !start_.weights.empty(), "the checkpoints are gone");
    RunState& state = start_.state;
    state.rollbacks = last.rollbacks + 1;
    state.rate_factor = last.rate_factor / 2;
    state.optimizer.skipped_updates = last.optimizer.skipped_updates;
    state.optimizer.skipped_streak = 0;
    state.seconds = last.seconds;
    state.jobs = last.jobs;
    if (link_.rank() == 0) {
      log::warning(fmt::format(
          "Training diverged by step {}. Rolling back to step {} with the learning rate times {} "
          "(rollback {} of {})",
          failed.step(), start_.training.step, state.rate_factor, state.rollbacks,
          setup_.options.run.max_rollbacks));
    }
    open_start();
  }

  std::string closing_line(const Trainer& trainer, Outcome outcome) const {
    if (outcome == Outcome::kPaused) {
      return fmt::format(
          "Paused at step {} for {}; run the same command{} to continue", trainer.step(),
          trainer.pause_reason(),
          setup_.options.run.resume == Resume::kNever ? " without -resume never" : "");
    }
    std::string line =
        outcome == Outcome::kFinished
            ? fmt::format("Training finished at step {}", trainer.step())
            : fmt::format(
                  "The run {} already finished at step {}, so there is nothing to do; to go "
                  "on, raise the limit that ended it, such as -train_steps",
                  setup_.files.prefix(), trainer.step());
    if (trainer.state().best.step >= 0 && setup_.options.run.keep_checkpoint != 0) {
      line += fmt::format(". The best model, of step {}, is {}", trainer.state().best.step,
                          setup_.files.best_path());
    }
    return line;
  }

  Process& process_;
  const TrainSetup& setup_;
  StartingPoint& start_;
  Replica& replica_;
  Communicator& link_;
  MemoryPlan plan_;
  TimeShares time_;
};

}  // namespace

ExitStatus train(TrainOptions& options, OptionTable& table) {
  options.normalize(table);
  const Preemption preemption(options.run);
  corpus_specs(options.data.corpus);
  if (options.samples.n_sample != 0) {
    const auto setup =
        prepare_run(options, table, describe_request(options.devices), SetupRole::kTrial).setup;
    dump_samples(setup->corpora, setup->codec.recipe(), options.samples, options.run.seed);
    log::info("Wrote the samples that -n_sample asks for; set it to 0 to train");
    return ExitStatus::kFinished;
  }
  Devices devices(options.devices, options.run.model_dtype);
  PreparedRun run =
      prepare_run(options, table, {devices.on_gpu(), devices.world_size()},
                  devices.first_rank() == 0 ? SetupRole::kWriter : SetupRole::kFollower);
  Process process{run, table, devices, preemption};
  process.has_history = run.setup->start_kind == StartKind::kResumed;
  devices.run([&](Replica& replica) { ReplicaJob(process, replica).run(); });
  return process.outcome == Outcome::kPaused ? ExitStatus::kPaused : ExitStatus::kFinished;
}

}  // namespace onmt
