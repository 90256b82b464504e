#include "train/saver.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "onmt/base/log.h"
#include "train/stopwatch.h"

namespace onmt {

void Saver::start(Checkpoint checkpoint, SaveAs targets) {
  wait();
  const RunFiles& files = job_.files;
  const std::int64_t step = checkpoint.training.value().step;
  const bool also_pytorch = targets.step && job_.options.run.save_format == SaveFormat::kPytorch;
  if (also_pytorch) log::info("Saving checkpoint " + files.pytorch_step_path(step));
  if (targets.step) log::info("Saving checkpoint " + files.step_path(step));
  if (targets.best) log::info("Saving the best model so far to " + files.best_path());
  pending_ = std::async(std::launch::async, [=, &files, keep = job_.options.run.keep_checkpoint,
                                             checkpoint = std::move(checkpoint)]() mutable {
    const Stopwatch watch;
    // The step file comes after its twin, since it is what tells the next job that all is saved.
    if (also_pytorch) save_pytorch(checkpoint, files.pytorch_step_path(step));
    if (targets.step) {
      files.save_step(checkpoint);
      if (targets.best) files.publish_best(step);
      files.prune(keep, step);
    } else {
      files.save_best(checkpoint);
    }
    checkpoint = {};
    return watch.seconds();
  });
}

void Saver::check() {
  if (pending_.valid() && pending_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    wait();
  }
}

void Saver::wait() {
  if (pending_.valid()) last_seconds_ = pending_.get();
}

bool all_finite(const TensorMap& tensors) {
  return std::ranges::all_of(tensors, [](const auto& entry) {
    return std::ranges::all_of(entry.second.floats(), [](float x) { return std::isfinite(x); });
  });
}

void take_over_run(Job& job) {
  const RunFiles& files = job.files;
  if (!job.lock) {
    job.lock = std::make_unique<RunLock>(files);
    if (files.has_checkpoints()) {
      throw UserError(fmt::format(
          "another job wrote to -save_model {} while this one was starting; run the command again",
          files.prefix()));
    }
  }
  files.remove_unfinished();
  if (job.options.run.resume == Resume::kNever) {
    const std::string folder = files.move_aside();
    if (!folder.empty()) log::info("The earlier run's files are now in " + folder);
  }
  const std::int64_t step = job.start.training.step;
  if (job.start_kind == StartKind::kResumed && job.start_path == files.step_path(step)) {
    files.publish_last(step);
    if (job.start.state.best.step == step) files.publish_best(step);
  }
}

}  // namespace onmt
