// Writes and prunes a run's checkpoints.
#include "train/loop/saver.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "onmt/base/log.h"
#include "onmt/base/stopwatch.h"
#include "train/loop/piece_queue.h"
#include "train/setup/memory_plan.h"

namespace onmt {
namespace {

// Otherwise a power cut could leave a checkpoint without the records that lead up to it.
void sync_metrics(const RunFiles& files) {
  const Descriptor file(open(files.metrics_path().c_str(), O_WRONLY | O_CLOEXEC));
  if (file) fsync(file.get());
}

// A share in the queue, which closes it when its last copy is gone.
std::shared_ptr<PieceQueue> closing(const std::shared_ptr<PieceQueue>& queue) {
  return {queue.get(), [queue](PieceQueue* /*same*/) { queue->close(); }};
}

// A .pt is written from memory, and has no place for an adapter.
void save_pytorch_twin(const RunFiles& files, Checkpoint& checkpoint) {
  const auto collect = collect_into(checkpoint);
  while (std::optional<TensorPiece> piece = checkpoint.feed()) collect(std::move(*piece));
  checkpoint.feed = nullptr;
  Checkpoint merged = checkpoint;
  merge_adapter(merged);
  files.save_pytorch_step(merged);
}

}  // namespace

std::function<void(TensorPiece)> Saver::start(Checkpoint checkpoint, SaveAs targets) {
  wait();
  lock_->confirm();
  const auto is_in_a_file = [](const auto& weight) { return weight.second.is_mapped(); };
  if (std::ranges::any_of(checkpoint.weights, is_in_a_file)) setup_.origin_files.check();
  const RunFiles& files = setup_.files;
  const std::int64_t step = checkpoint.training.value().step;
  const bool also_pytorch = targets.step && setup_.options.run.save_format == SaveFormat::kPytorch;
  if (also_pytorch) log::info("Saving checkpoint " + files.pytorch_step_path(step));
  if (targets.step) log::info("Saving checkpoint " + files.step_path(step));
  if (targets.best) log::info("Saving the best model so far to " + files.best_path());
  const auto queue = std::make_shared<PieceQueue>(save_queue_bytes(setup_) / sizeof(float));
  checkpoint.feed = [queue] { return queue->pop(); };
  pending_ = std::async(std::launch::async, [=, &files, keep = setup_.options.run.keep_checkpoint,
                                             checkpoint = std::move(checkpoint)]() mutable {
    const Stopwatch watch;
    const auto reader = closing(queue);
    sync_metrics(files);
    // The step file is written after the .pt copy, since it tells the next job that all is saved.
    if (also_pytorch) save_pytorch_twin(files, checkpoint);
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
  return [writer = closing(queue)](TensorPiece piece) { writer->push(std::move(piece)); };
}

void Saver::check() {
  if (pending_.valid() && pending_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    wait();
  }
}

void Saver::wait() {
  if (!pending_.valid()) return;
  try {
    last_seconds_ = pending_.get();
  } catch (const RunError& failure) {
    throw RunError(fmt::format(
        "{}. Earlier checkpoints are intact; once the run's folder has room and can be written, "
        "the same command continues from the newest",
        failure.what()));
  }
}

void take_over_run(PreparedRun& run) {
  const TrainSetup& setup = *run.setup;
  const RunFiles& files = setup.files;
  if (!run.lock && setup.start_kind == StartKind::kResumed) return;  // its folder is read-only
  if (!run.lock) {
    run.lock = std::make_unique<RunLock>(files);
    if (files.has_checkpoints()) {
      throw UserError(fmt::format(
          "another job wrote to -save_model {} while this one was starting; run the command again",
          files.prefix()));
    }
  }
  files.remove_unfinished();
  if (setup.options.run.resume == Resume::kNever) {
    const std::string folder = files.move_aside();
    if (!folder.empty()) log::info("The earlier run's files are now in " + folder);
  }
  const std::int64_t step = run.start.training.step;
  if (setup.start_kind == StartKind::kResumed && setup.start_path == files.step_path(step)) {
    files.publish_last(step);
    if (run.start.state.best.step == step) files.publish_best(step);
  }
}

void set_aside_diverged_checkpoints(const RunFiles& files, const RunState& state,
                                    std::int64_t step) {
  const std::int64_t last_applied = step - state.optimizer.skipped_streak;
  std::vector<std::int64_t> steps = files.steps();
  while (steps.size() > 1 && steps.back() >= last_applied && steps.back() != state.best.step) {
    const std::string path = files.step_path(steps.back());
    steps.pop_back();
    files.publish_last(steps.back());
    if (std::rename(path.c_str(), (path + ".diverged").c_str()) != 0) return;
    log::warning(fmt::format("No update from {0} was finite, so it is now {0}.diverged", path));
  }
}

}  // namespace onmt
