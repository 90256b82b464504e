// The checks of a run's folder and disk, which `train` and `check` both make in prepare_run.
#include "train/setup/preflight.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <limits>

#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/base/units.h"
#include "train/setup/memory_plan.h"

namespace onmt {
namespace {

// Beside the step files that are kept: the best, and the one that is being written.
constexpr std::int64_t kExtraCheckpoints = 2;
// What a file's temporary name adds to its own.
constexpr std::size_t kTemporaryNameBytes = 18;

std::int64_t kept_step_files(const RunOptions& run) {
  std::int64_t kept = run.save_checkpoint_steps > 0
                          ? ceil_div<std::int64_t>(run.train_steps, run.save_checkpoint_steps)
                          : 1;
  if (run.keep_checkpoint > 0 && (kept == 0 || kept > run.keep_checkpoint))
    kept = run.keep_checkpoint;
  return run.save_format == SaveFormat::kPytorch ? 2 * kept : kept;
}

}  // namespace

void check_run_paths(const RunOptions& run) {
  const RunFiles files(run.save_model);
  const auto refuse = [&](const std::string& reason) {
    throw UserError(fmt::format("-save_model {}: {}; choose another", run.save_model, reason));
  };
  const int last_step = run.train_steps > 0 ? run.train_steps : std::numeric_limits<int>::max();
  const std::string longest = files.step_path(last_step) + std::string(kTemporaryNameBytes, '_');
  if (const std::string reason = why_not_creatable(longest); !reason.empty()) refuse(reason);

  Words paths = {files.metrics_path(), files.last_path(), files.best_path(),
                 run.save_model + ".lock"};
  for (const std::int64_t step : files.steps()) paths.push_back(files.step_path(step));
  for (const std::string& path : paths) {
    if (is_folder(path))
      refuse(fmt::format("{} is a folder, and the run writes a file of that name", path));
  }
  if (!run.tensorboard) return;
  const std::string events = fmt::format("{}/{}/events", run.tensorboard_log_dir,
                                         run.save_model.substr(run.save_model.rfind('/') + 1));
  if (const std::string reason = why_not_creatable(events); !reason.empty()) {
    throw UserError(fmt::format("-tensorboard_log_dir {}: {}; choose another",
                                run.tensorboard_log_dir, reason));
  }
}

void refuse_run_in_use(const RunFiles& files) {
  if (!RunLock::is_held(files)) return;
  throw UserError(fmt::format(
      "-save_model {0}: another job is writing this run (it holds the lock {0}.lock). Wait for it, "
      "stop it, or choose another -save_model",
      files.prefix()));
}

DiskPlan plan_disk(const TrainSetup& setup) {
  const TrainOptions& options = setup.options;
  DiskPlan plan{static_cast<std::int64_t>(checkpoint_bytes(step_spec(setup)))};
  if (options.run.keep_checkpoint != 0) {
    plan.needed = (kept_step_files(options.run) + kExtraCheckpoints) * plan.checkpoint;
  }
  for (const auto* corpora : {&setup.corpora.training, &setup.corpora.validation}) {
    for (const Corpus& corpus : *corpora) plan.needed += corpus.cache_bytes();
  }
  std::error_code unknown;
  const auto space =
      std::filesystem::space(nearest_existing_folder(options.run.save_model), unknown);
  if (!unknown) plan.free = static_cast<std::int64_t>(space.available);
  return plan;
}

void check_disk(const TrainSetup& setup) {
  const RunOptions& run = setup.options.run;
  if (run.keep_checkpoint == 0) {
    log::warning("-keep_checkpoint 0 saves nothing");
    return;
  }
  const DiskPlan plan = plan_disk(setup);
  if (setup.start_kind == StartKind::kResumed || plan.free == 0 || plan.needed <= plan.free) return;
  const std::string shortage = fmt::format(
      "the run would write {} and -save_model's disk has {} free; lower -keep_checkpoint",
      spelled_bytes(plan.needed), spelled_bytes(plan.free));
  // Without a limit on the files, -train_steps is often a bound that the run is not meant to reach.
  const std::int64_t certain =
      (run.keep_checkpoint > 0 ? kept_step_files(run) : 0) + kExtraCheckpoints;
  if (certain * plan.checkpoint > plan.free) throw UserError(shortage);
  log::warning("If it reaches -train_steps, " + shortage);
}

}  // namespace onmt
