// The files of a run: listing, pruning, moving aside and locking.
#include "onmt/checkpoint/run_files.h"

#include <gmock/gmock.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "checkpoint/tiny_checkpoint.h"
#include "onmt/base/file_lock.h"
#include "onmt/base/files.h"
#include "onmt/base/paths.h"
#include "support/temp_dir.h"

namespace onmt::testing {
namespace {

class Runs : public ::testing::Test {
 protected:
  void save(std::initializer_list<int> steps) const {
    for (const int step : steps) run.save_step(tiny_checkpoint(step));
  }
  static std::int64_t step_of(const std::string& name) {
    return load_model("model", name, LoadScope::kEverything).training->step;
  }
  // In place, so that every link to the file is damaged.
  static void cut(const std::string& path) { std::filesystem::resize_file(path, 5000); }

  TempDir folder;
  RunFiles run{folder.file("m")};
};

using Steps = std::vector<std::int64_t>;

TEST_F(Runs, ListsOnlyItsOwnSteps) {
  EXPECT_FALSE(run.load_newest());
  save({100, 9, 20});
  for (const char* name : {"m_step_5.safetensors.tmp", "m_step_07.safetensors",
                           "m2_step_8.safetensors", "m_step_1_step_3.safetensors"}) {
    folder.write(name, "");
  }
  EXPECT_EQ(run.steps(), (Steps{9, 20, 100}));
  EXPECT_EQ(run.load_newest()->training->step, 100);
}

TEST_F(Runs, FallsBackPastDamagedFilesButNeverToNothing) {
  save({10, 20, 30});
  run.save_best(tiny_checkpoint(15));
  cut(run.step_path(30));
  EXPECT_EQ(run.load_newest()->path, run.step_path(20));
  cut(run.step_path(20));
  EXPECT_EQ(run.load_newest()->path, run.best_path());
  cut(run.best_path());
  EXPECT_EQ(step_of(run.prefix()), 10);
  cut(run.step_path(10));
  EXPECT_THROW(run.load_newest(), UserError);
}

TEST_F(Runs, NamesResolveToBestThenLast) {
  save({10, 20});
  EXPECT_EQ(step_of(run.prefix()), 20);
  run.publish_best(10);
  run.publish_best(10);
  EXPECT_FALSE(path_exists(run.best_path() + ".tmp"));
  EXPECT_EQ(step_of(run.prefix()), 10);
  EXPECT_EQ(resolve_model("model", run.pytorch_step_path(20)), run.step_path(20));
  EXPECT_THAT([&] { resolve_model("train_from", folder.path()); },
              ::testing::ThrowsMessage<UserError>(
                  ::testing::HasSubstr("did you mean the run " + run.prefix() + "?")));
  EXPECT_THROW(resolve_model("model", folder.file("absent")), UserError);
}

TEST_F(Runs, PruningKeepsTheNewestAndTheBest) {
  Checkpoint with_twin = tiny_checkpoint(10);
  with_twin.options["save_format"] = {"pytorch"};
  run.save_pytorch_step(with_twin);
  run.save_step(with_twin);
  save({20, 30, 40});
  folder.write("m_step_99.safetensors", "damaged");
  run.publish_best(10);
  run.prune(-1, 40);
  EXPECT_EQ(run.steps().size(), 5);
  run.prune(2, 40);
  EXPECT_EQ(run.steps(), (Steps{30, 40, 99}));
  EXPECT_FALSE(path_exists(run.pytorch_step_path(10)));
  run.prune(0, 40);
  EXPECT_EQ(run.steps(), (Steps{40, 99}));
  EXPECT_EQ(step_of(run.best_path()), 10);
}

TEST_F(Runs, PruningLeavesWhatTheRunDidNotWrite) {
  save({10, 20, 30});
  folder.write("m_step_10.pt", "the user's");
  Checkpoint average = tiny_checkpoint(11);
  average.training.reset();
  save_checkpoint(average, run.step_path(11));
  Checkpoint of_another_run = tiny_checkpoint(12);
  of_another_run.options["seed"] = {"7"};
  save_checkpoint(of_another_run, run.step_path(12));
  save_checkpoint(tiny_checkpoint(10), run.step_path(25));
  run.prune(2, 30);
  EXPECT_EQ(run.steps(), (Steps{11, 12, 20, 25, 30}));
  EXPECT_EQ(read_file(run.pytorch_step_path(10)), "the user's");
}

TEST_F(Runs, SavingMovesAnotherModelOutOfItsWay) {
  Checkpoint other = tiny_checkpoint(3);
  other.training.reset();
  save_checkpoint(other, run.step_path(10));
  save_pytorch(other, run.pytorch_step_path(10));
  for (int job = 0; job < 2; ++job) {
    run.save_pytorch_step(tiny_checkpoint(10));
    save({10});
  }
  for (const char* name : {"m_old_1/m_step_10.pt", "m_old_2/m_step_10.safetensors"}) {
    EXPECT_EQ(fingerprint(load_model("", folder.file(name)).weights), fingerprint(other.weights));
  }
  EXPECT_FALSE(path_exists(folder.file("m_old_3")));
}

TEST_F(Runs, AJobNoticesThatItsLockIsGoneAndLeavesTheNextOnesAlone) {
  std::optional<RunLock> first(run);
  first->confirm();
  std::filesystem::remove(folder.file("m.lock"));
  const RunLock second(run);
  EXPECT_THROW(first->confirm(), RunError);
  first.reset();
  second.confirm();
}

TEST_F(Runs, BothKindsOfLockCount) {
  const std::string path = folder.write("m.lock", "");
  {
    const LockedFile on_another_node = open_locked(path);
    EXPECT_TRUE(RunLock::is_held(run));
    EXPECT_THROW(RunLock{run}, UserError);
  }
  EXPECT_FALSE(RunLock::is_held(run));
  const auto of_a_script = Descriptor::for_reading(path);
  ASSERT_EQ(flock(of_a_script.get(), LOCK_EX), 0);
  EXPECT_THROW(RunLock{run}, UserError);
}

TEST_F(Runs, AFullDiskKeepsTheOldFiles) {
  save({10});
  const Words before = list_folder(folder.path());
  const auto save_with_little_room = [&] {
    const rlimit little{4096, 4096};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &little);
    EXPECT_THROW(save({20}), RunError);
    EXPECT_THROW(save_pytorch(tiny_checkpoint(20), run.pytorch_step_path(20)), RunError);
    _exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(save_with_little_room(), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(list_folder(folder.path()), before);
  EXPECT_EQ(run.load_newest()->training->step, 10);
}

TEST_F(Runs, CleaningUpTouchesOnlyThisRunAndLosesNothing) {
  save({10});
  for (const char* name : {"m_metrics.jsonl", "m_step_20.safetensors.tmp",
                           "m_step_9.pt.onmt-0123abcd.tmp", "m_notes.tmp", "m2_last.safetensors"}) {
    folder.write(name, "");
  }
  run.remove_unfinished();
  EXPECT_EQ(run.move_aside(), folder.file("m_old_1"));
  EXPECT_EQ(run.move_aside(), "");
  save({5});
  EXPECT_EQ(run.move_aside(), folder.file("m_old_2"));
  EXPECT_EQ(list_folder(folder.path()),
            (Words{"m2_last.safetensors", "m_notes.tmp", "m_old_1", "m_old_2"}));
  EXPECT_EQ(list_folder(folder.file("m_old_1")),
            (Words{"m_last.safetensors", "m_metrics.jsonl", "m_step_10.safetensors"}));
}

TEST_F(Runs, OneJobAtATimeAndAKillReleasesTheLock) {
  const RunFiles nested(folder.file("new/folder/m"));
  const auto die_holding_it = [&] {
    const RunLock lock(nested);
    raise(SIGKILL);
  };
  EXPECT_EXIT(die_holding_it(), ::testing::KilledBySignal(SIGKILL), "");
  {
    const RunLock lock(nested);
    EXPECT_THROW(RunLock{nested}, UserError);
    EXPECT_THROW(RunLock{nested}, UserError);
  }
  EXPECT_EQ(list_folder(folder.file("new/folder")), Words{});
}

}  // namespace
}  // namespace onmt::testing
