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

#include "onmt/base/files.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"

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

bool still_has_name(int descriptor, const std::string& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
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
  save_checkpoint(checkpoint, step_path(checkpoint.training->step));
  publish_last(checkpoint.training->step);
}

void RunFiles::publish_last(std::int64_t step) const {
  publish_as(step_path(step), last_path());
}

void RunFiles::publish_best(std::int64_t step) const {
  publish_as(step_path(step), best_path());
}

void RunFiles::save_best(const Checkpoint& checkpoint) const {
  // A leftover may be a link to a step file, which writing to it would destroy.
  unlink((best_path() + ".tmp").c_str());
  save_checkpoint(checkpoint, best_path());
}

void RunFiles::prune(int keep, std::int64_t saved_step) const {
  if (keep < 0) return;
  // Later files were skipped as damaged, so they must not take a good one's place.
  std::vector<std::int64_t> older = steps();
  std::erase_if(older, [&](std::int64_t step) { return step >= saved_step; });
  const std::size_t kept = std::max(keep, 1) - 1;
  for (std::size_t index = 0; index + kept < older.size(); ++index) {
    delete_old_file(pytorch_step_path(older[index]));
    delete_old_file(step_path(older[index]));
  }
}

void RunFiles::remove_unfinished() const {
  const std::string_view ending = ".tmp";
  for (const std::string& tail : name_tails(prefix_)) {
    if (tail.ends_with(ending) && belongs_to_run(tail.substr(0, tail.size() - ending.size()))) {
      delete_old_file(prefix_ + tail);
    }
  }
}

std::string RunFiles::move_aside() const {
  Words tails = name_tails(prefix_);
  std::erase_if(tails, [](const std::string& tail) { return !belongs_to_run(tail); });
  if (tails.empty()) return "";
  std::string folder;
  for (int number = 1; folder.empty() || path_exists(folder); ++number) {
    folder = fmt::format("{}_old_{}", prefix_, number);
  }
  make_folder(folder);
  for (const std::string& tail : tails) {
    const std::string source = prefix_ + tail;
    const std::string target = folder + "/" + source.substr(source.rfind('/') + 1);
    if (rename(source.c_str(), target.c_str()) != 0) {
      throw RunError(fmt::format("cannot move {} to {}: {}", source, folder, system_reason()));
    }
  }
  return folder;
}

RunLock::RunLock(const RunFiles& run) : path_(run.prefix() + ".lock") {
  make_folder(folder_of(path_));
  // The holder deletes the file as it leaves, so a lock counts only while its file has the name.
  do {
    if (descriptor_ >= 0) close(descriptor_);
    descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) {
      throw UserError(fmt::format("-save_model {}: cannot write to {}: {}", run.prefix(),
                                  folder_of(path_), system_reason()));
    }
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) continue;
    if (errno != EWOULDBLOCK) {
      log::warning(fmt::format("Cannot lock {} ({}); make sure that no other job writes this run",
                               path_, system_reason()));
      return;
    }
    close(descriptor_);
    throw UserError(fmt::format(
        "-save_model {}: another job is writing this run (it holds the lock {}). Wait for it, "
        "stop it, or choose another -save_model",
        run.prefix(), path_));
  } while (!still_has_name(descriptor_, path_));
}

RunLock::~RunLock() {
  unlink(path_.c_str());
  close(descriptor_);
}

}  // namespace onmt
