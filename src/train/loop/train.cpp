// Starts, continues or finishes a run.
#include "onmt/train/train.h"

#include <fmt/format.h>

#include <numeric>
#include <random>

#include "onmt/base/log.h"
#include "onmt/base/random.h"
#include "onmt/base/units.h"
#include "train/diagnostics/self_check.h"
#include "train/loop/time_plan.h"
#include "train/loop/trainer.h"
#include "train/reporting/summary.h"
#include "train/setup/continuation.h"

namespace onmt {
namespace {

// What the replicas of one process share. Local replica 0 changes it, between barriers.
struct Process {
  PreparedRun& run;
  OptionTable& table;  // for the seed and -train_time alone
  const Devices& devices;
  Preemption& preemption;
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
    const Words checked_cards = self_check(setup_, start_.weights, plan_.limit, process_.devices,
                                           replica_, start_.state.checked_cards);
    TrainStep train_step(replica_.backend, link_, step_spec(setup_, plan_.sharded));
    train_step.reserve(plan_.limit, plan_.activation_bytes);
    once_per_process([&] {
      if (setup_.options.run.seed < 0) {
        process_.table.offer("seed", {drawn}, OptionSource::kFixed);
      }
      ++start_.state.jobs;
      start_.state.checked_cards = checked_cards;
      open_start();
      if (link_.rank() == 0) take_over_run(process_.run);
    });
    if (needs_time_plan(setup_.table, start_.state.time_plan)) plan_time(train_step);
    if (link_.rank() == 0) announce();
    process_.preemption.begin_training();

    const double cpu_seconds_before = process_cpu_seconds();
    JobEnd end = attempt(train_step);
    for (; end.outcome == Outcome::kDiverged; end = attempt(train_step)) roll_back(end);
    if (replica_.local_index == 0) process_.outcome = end.outcome;
    if (link_.rank() == 0) log_closing_lines(setup_, end);
    if (link_.rank() == 0 && end.outcome != Outcome::kAlreadyFinished) {
      log::info(describe_work(end.state));
      for (const std::string& line : describe_time(setup_, time_, replica_.backend,
                                                   process_cpu_seconds() - cpu_seconds_before)) {
        log::info(line);
      }
    }
    link_.barrier();
    require_sound_end(setup_, end);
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
                    .micro_batch_limit = plan_.limit,
                    .divides_work = true});
    process_.weights = starting_weights(setup_, start_, seed);
  }

  // Returns whether the starting point had the optimiser's state.
  bool load_parameters(TrainStep& train_step) {
    bool found = false;
    link_.while_busy(
        [&] { found = train_step.parameters().load(process_.weights, start_.training); });
    if (!process_.has_history) setup_.origin_files.check();
    return found;
  }

  void plan_time(TrainStep& train_step) {
    load_parameters(train_step);
    const MeasuredPace pace =
        measure_pace(setup_, replica_, train_step, *process_.stream, plan_.limit);
    const double spent = std::stod(link_.broadcast(std::to_string(process_.preemption.seconds())));
    once_per_process([&] {
      const RunOptions& run = setup_.options.run;
      start_.state.seconds += spent;
      const double left = parse_duration("train_time", run.train_time) - start_.state.seconds;
      start_.state.time_plan = fit_to_time(setup_.options, process_.table, pace, setup_.start_step,
                                           left, !process_.has_history);
      open_start();
      if (link_.rank() != 0) return;
      log::info(
          fmt::format("-train_time {} leaves {}. An update takes {:.3g} s and a validation {:.3g} "
                      "s, so the plan "
                      "is -train_steps {} -warmup_steps {} -valid_steps {}",
                      run.train_time, spelled_duration(std::max(left, 0.0)), pace.update_seconds,
                      pace.validation_seconds, run.train_steps,
                      setup_.options.optimizer.warmup_steps, run.valid_steps));
      if (run.train_steps == most_useful_updates(setup_.options, process_.table, pace)) {
        log::info(
            "The run will end sooner, since more updates would overfit this much text; "
            "-early_stopping 0 uses all of the time");
      }
    });
  }

  void announce() const {
    if (!setup_.start_path.empty()) log::info("Loading checkpoint from " + setup_.start_path);
    if (setup_.start_kind == StartKind::kResumed) {
      log::info(fmt::format("Resuming the run {} after step {}", setup_.files.prefix(),
                            start_.training.step));
    }
    for (const std::string& line : describe_setup(setup_, plan_)) log::info(line);
    if (!replica_.backend.info().is_gpu) {
      log::info("Device: " + replica_.backend.info().name);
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

  // Trains from the starting point until the run finishes, pauses or diverges.
  JobEnd attempt(TrainStep& train_step) {
    const StartingPoint& start = start_;
    const bool has_optimizer_state = load_parameters(train_step);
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
    return trainer.run();
  }

  void roll_back(const JobEnd& failed) {
    once_per_process([&] {
      if (link_.rank() == 0)
        set_aside_diverged_checkpoints(setup_.files, failed.state, failed.step);
    });
    if (failed.state.rollbacks >= setup_.options.run.max_rollbacks)
      throw divergence_error(setup_, failed);
    once_per_process([&] { return_to_checkpoint(failed); });
  }

  void return_to_checkpoint(const JobEnd& failed) {
    const RunState& last = failed.state;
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
    state.checked_cards = last.checked_cards;
    state.flop = last.flop;
    state.flop_from_step = last.flop_from_step;
    state.time_plan = last.time_plan;
    if (link_.rank() == 0) {
      log::warning(fmt::format(
          "Training diverged by step {}. Rolling back to step {} with the learning rate times {} "
          "(rollback {} of {})",
          failed.step, start_.training.step, state.rate_factor, state.rollbacks,
          setup_.options.run.max_rollbacks));
    }
    open_start();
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
  std::optional<Devices> devices;  // outlives the preemption, which may use it
  Preemption preemption(options.run);
  corpus_specs(options.data.corpus);
  if (options.samples.n_sample != 0) {
    const auto setup =
        prepare_run(options, table, describe_request(options.devices), SetupRole::kTrial).setup;
    dump_samples(setup->corpora, setup->codec.recipe(), options.samples, options.run.seed);
    log::info("Wrote the samples that -n_sample asks for; set it to 0 to train");
    return ExitStatus::kFinished;
  }
  devices.emplace(options.devices, options.run.model_dtype);
  preemption.before_early_exit(
      [&](const std::string& reason) { devices->announce_exit(ExitStatus::kPaused, reason); });
  PreparedRun run =
      prepare_run(options, table, *devices,
                  devices->first_rank() == 0 ? SetupRole::kWriter : SetupRole::kFollower);
  Process process{run, table, *devices, preemption};
  process.has_history = run.setup->start_kind == StartKind::kResumed;
  try {
    devices->run([&](Replica& replica) { ReplicaJob(process, replica).run(); });
  } catch (const Error& error) {
    if (error.status() != ExitStatus::kPaused) throw;
    log::warning(error.what());  // another rank has paused before training began
    return ExitStatus::kPaused;
  }
  return process.outcome == Outcome::kPaused ? ExitStatus::kPaused : ExitStatus::kFinished;
}

}  // namespace onmt
