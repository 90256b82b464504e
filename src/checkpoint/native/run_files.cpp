// The files of a run, and the lock on them.
#include "onmt/checkpoint/run_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>

#include "onmt/base/file_lock.h"
#include "onmt/base/files.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/base/strings.h"

namespace onmt {
namespace {

constexpr std::string_view kStepInfix = "_step_";

// What follows the prefix in the names of the files that start with it.
Words name_tails(const std::string& prefix) {
  const std::string stem = prefix.substr(prefix.rfind('/') + 1);
  Words tails;
  for (const std::string& name : list_folder(folder_of(prefix))) {
    if (name.starts_with(stem)) tails.push_back(name.substr(stem.size()));
  }
  return tails;
}

// N, if `tail` is "_step_N" and then `extension`, spelled as we spell it.
std::optional<std::int64_t> step_in(std::string_view tail, std::string_view extension) {
  if (!tail.starts_with(kStepInfix)) return std::nullopt;
  std::int64_t step = 0;
  std::from_chars(tail.data() + kStepInfix.size(), tail.data() + tail.size(), step);
  if (step < 0 || tail != fmt::format("{}{}{}", kStepInfix, step, extension)) return std::nullopt;
  return step;
}

bool belongs_to_run(std::string_view tail) {
  return step_in(tail, ".safetensors") || step_in(tail, ".pt") || tail == "_last.safetensors" ||
         tail == "_best.safetensors" || tail == "_metrics.jsonl";
}

// Gives `source`'s contents the further name `target`, atomically.
void publish_as(const std::string& source, const std::string& target) {
  const std::string temporary = target + ".tmp";
  unlink(temporary.c_str());
  if (link(source.c_str(), temporary.c_str()) != 0) {
    write_file_atomically(target, MappedFile(source).bytes());
    return;
  }
  const bool renamed = rename(temporary.c_str(), target.c_str()) == 0;
  const std::string reason = system_reason();
  unlink(temporary.c_str());  // a rename between two links to one file leaves both
  if (!renamed) throw RunError(fmt::format("cannot write {}: {}", target, reason));
}

void delete_old_file(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) {
    log::warning(fmt::format("Cannot delete {}: {}", path, system_reason()));
  }
}

// The header of a step file, if a training run saved it at that step.
std::optional<Checkpoint> trained_step_header(const RunFiles& run, std::int64_t step) {
  try {
    Checkpoint header = load_checkpoint(run.step_path(step), LoadScope::kMetadata);
    if (header.training && header.training->step == step) return header;
  } catch (const UserError&) {
    return std::nullopt;
  }
  return std::nullopt;
}

// Moves the files `prefix` + tail into a new folder, `prefix`_old_N, and returns its name.
std::string move_to_old_folder(const std::string& prefix, const Words& tails) {
  std::string folder;
  for (int number = 1; folder.empty() || path_exists(folder); ++number) {
    folder = fmt::format("{}_old_{}", prefix, number);
  }
  make_folder(folder);
  for (const std::string& tail : tails) {
    const std::string source = prefix + tail;
    const std::string target = folder + "/" + source.substr(source.rfind('/') + 1);
    if (rename(source.c_str(), target.c_str()) != 0) {
      throw RunError(fmt::format("cannot move {} to {}: {}", source, folder, system_reason()));
    }
  }
  return folder;
}

// Whether the file holds a model other than `checkpoint`'s. A job that was killed after writing a
// step's .pt copy and before its step file leaves the same model, and a damaged file holds none.
// Weights that are yet to come from a feed count as another model.
bool holds_another_model(const std::string& path, const Checkpoint& checkpoint) {
  try {
    if (!is_file(path)) return false;
    const Checkpoint found = load_model("save_model", path);
    return checkpoint.feed || fingerprint(found.weights) != fingerprint(checkpoint.weights);
  } catch (const DamagedFile&) {
    return false;
  } catch (const UserError&) {
    return true;
  }
}

void move_foreign_file(const std::string& prefix, const std::string& path) {
  const std::string folder = move_to_old_folder(prefix, {path.substr(prefix.size())});
  log::warning(fmt::format("This run did not write {}, so that file is now in {}", path, folder));
}

}  // namespace

std::string RunFiles::step_path(std::int64_t step) const {
  return fmt::format("{}{}{}.safetensors", prefix_, kStepInfix, step);
}

std::string RunFiles::pytorch_step_path(std::int64_t step) const {
  return fmt::format("{}{}{}.pt", prefix_, kStepInfix, step);
}

std::vector<std::int64_t> RunFiles::steps() const {
  std::vector<std::int64_t> steps;
  for (const std::string& tail : name_tails(prefix_)) {
    if (const auto step = step_in(tail, ".safetensors")) steps.push_back(*step);
  }
  std::sort(steps.begin(), steps.end());
  return steps;
}

bool RunFiles::has_checkpoints() const {
  return is_file(last_path()) || is_file(best_path()) || !steps().empty();
}

std::optional<Checkpoint> RunFiles::load_newest() const {
  if (!has_checkpoints()) return std::nullopt;
  const auto load_intact = [](const std::string& path, LoadScope scope) {
    std::optional<Checkpoint> checkpoint;
    try {
      checkpoint = load_checkpoint(path, scope);
    } catch (const DamagedFile& damage) {
      log::warning(fmt::format("Skipping a checkpoint: {}", damage.what()));
    }
    return checkpoint && checkpoint->training ? checkpoint : std::nullopt;
  };

  // Ascending, and at one step the step file last, since the search runs backwards.
  std::multimap<std::int64_t, std::string> candidates;
  for (const std::string& path : {best_path(), last_path()}) {
    if (!is_file(path)) continue;
    if (const auto header = load_intact(path, LoadScope::kMetadata)) {
      candidates.emplace(header->training->step, path);
    }
  }
  for (const std::int64_t step : steps()) candidates.emplace(step, step_path(step));
  for (auto candidate = candidates.rbegin(); candidate != candidates.rend(); ++candidate) {
    if (auto checkpoint = load_intact(candidate->second, LoadScope::kEverything)) return checkpoint;
  }
  throw UserError(fmt::format(
      "-save_model {} has checkpoints, but none that is intact and holds training state. Restore "
      "one, or start again with -resume never, which moves them aside",
      prefix_));
}

void RunFiles::save_step(const Checkpoint& checkpoint) const {
  require(checkpoint.training.has_value(), "a step file needs training state");
  const std::int64_t step = checkpoint.training->step;
  if (holds_another_model(step_path(step), checkpoint) && !trained_step_header(*this, step)) {
    move_foreign_file(prefix_, step_path(step));
  }
  save_checkpoint(checkpoint, step_path(step));
  publish_last(step);
}

void RunFiles::save_pytorch_step(const Checkpoint& checkpoint) const {
  const std::string path = pytorch_step_path(checkpoint.training.value().step);
  if (holds_another_model(path, checkpoint)) move_foreign_file(prefix_, path);
  save_pytorch(checkpoint, path);
}

void RunFiles::publish_last(std::int64_t step) const {
  publish_as(step_path(step), last_path());
}

void RunFiles::publish_best(std::int64_t step) const {
  publish_as(step_path(step), best_path());
}

void RunFiles::save_best(const Checkpoint& checkpoint) const {
  save_checkpoint(checkpoint, best_path());
}

void RunFiles::prune(int keep, std::int64_t saved_step) const {
  if (keep < 0) return;
  const std::optional<Checkpoint> newest = trained_step_header(*this, saved_step);
  if (!newest) return;
  std::vector<std::int64_t> older = steps();
  // Later files were skipped as damaged, so they must not take a good one's place.
  std::erase_if(older, [&](std::int64_t step) { return step >= saved_step; });
  int kept = 1;
  for (auto step = older.rbegin(); step != older.rend(); ++step) {
    // An average or a copy from another run may have such a name too.
    const std::optional<Checkpoint> header = trained_step_header(*this, *step);
    if (!header ||
        value_or_empty(header->options, "seed") != value_or_empty(newest->options, "seed"))
      continue;
    if (++kept <= keep) continue;
    const bool wrote_twin = value_or_empty(header->options, "save_format") == Words{"pytorch"};
    if (wrote_twin) delete_old_file(pytorch_step_path(*step));
    delete_old_file(step_path(*step));
  }
}

void RunFiles::remove_unfinished() const {
  for (const std::string& tail : name_tails(prefix_)) {
    // Links, and the unfinished files of earlier versions, have only the ending added.
    const bool bare = tail.ends_with(".tmp") && belongs_to_run(tail.substr(0, tail.rfind('.')));
    if (bare || belongs_to_run(finished_name(tail))) delete_old_file(prefix_ + tail);
  }
}

std::string RunFiles::move_aside() const {
  Words tails = name_tails(prefix_);
  std::erase_if(tails, [](const std::string& tail) { return !belongs_to_run(tail); });
  return tails.empty() ? "" : move_to_old_folder(prefix_, tails);
}

std::string RunFiles::follow_move(const std::string& name) const {
  const bool gone = name == prefix_ ? !has_checkpoints() : !path_exists(name);
  if (!gone || !name.starts_with(prefix_) || !steps().empty()) return name;
  std::string newest = name;
  for (int number = 1; is_folder(fmt::format("{}_old_{}", prefix_, number)); ++number) {
    const std::string moved =
        fmt::format("{}_old_{}/{}", prefix_, number, name.substr(name.rfind('/') + 1));
    if (is_file(moved) || RunFiles(moved).has_checkpoints()) newest = moved;
  }
  return newest;
}

bool RunLock::is_held(const RunFiles& run) {
  const auto file = Descriptor::for_reading(run.prefix() + ".lock");
  struct flock probe {};
  probe.l_type = F_RDLCK;
  if (fcntl(file.get(), F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK) return true;
  // Earlier versions, and users' scripts, know only `flock`.
  return flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

RunLock::RunLock(const RunFiles& run) : path_(run.prefix() + ".lock") {
  make_folder(folder_of(path_));
  // Some file systems make `flock` conflict with our own lock, so it is tested before that is
  // taken.
  const bool held = is_held(run);
  LockedFile opened = open_locked(path_);
  if (!opened.file) {
    throw UserError(fmt::format("-save_model {}: cannot write to {}: {}", run.prefix(),
                                folder_of(path_), system_reason()));
  }
  if (held || opened.lock == LockResult::kHeldByAnother) {
    throw UserError(fmt::format(
        "-save_model {}: another job is writing this run (it holds the lock {}). Wait for it, "
        "stop it, or choose another -save_model",
        run.prefix(), path_));
  }
  if (opened.lock == LockResult::kUnsupported) {
    log::warning(fmt::format("Cannot lock {} ({}); make sure that no other job writes this run",
                             path_, system_reason()));
  }
  file_ = std::move(opened.file);
  flock(file_.get(), LOCK_EX | LOCK_NB);
}

RunLock::~RunLock() {
  if (has_name(file_.get(), path_)) unlink(path_.c_str());
}

void RunLock::confirm() const {
  if (!has_name(file_.get(), path_)) {
    throw RunError(fmt::format(
        "{} was deleted or moved while this job ran, so the run's files may now be another job's "
        "and this one writes no more of them",
        path_));
  }
  futimens(file_.get(), nullptr);  // scratch file systems purge files by age
}

}  // namespace onmt
