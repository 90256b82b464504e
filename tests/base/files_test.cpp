// Whole files, locks, and the log's file.
#include "onmt/base/files.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <csignal>

#include "onmt/base/file_lock.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "support/temp_dir.h"

namespace onmt {
namespace {

TEST(AtomicFile, KeepsTheOldFileUntilCommitted) {
  const testing::TempDir folder;
  const std::string path = folder.write("f", "old");
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(list_folder(folder.path()).size(), 1);
  write_file_atomically(path, "new");
  EXPECT_EQ(MappedFile(path).bytes(), "new");
}

TEST(AtomicFile, HasOneWriterAtATime) {
  const testing::TempDir folder;
  AtomicFile first(folder.file("f"));
  first.write("first");
  EXPECT_THROW(write_file_atomically(folder.file("f"), "second"), UserError);
  write_file_atomically(folder.file("f2"), "another file");
  first.commit();
  EXPECT_EQ(read_file(folder.file("f")), "first");
}

TEST(AtomicFile, SweepsUpAfterAKillButLeavesTheUsersFiles) {
  const testing::TempDir folder;
  folder.write("f.tmp", "the user's");
  const auto die_writing = [&] {
    const AtomicFile file(folder.file("f"));
    raise(SIGKILL);
  };
  EXPECT_EXIT(die_writing(), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(list_folder(folder.path()).size(), 2);
  write_file_atomically(folder.file("f"), "new");
  EXPECT_EQ(list_folder(folder.path()), (std::vector<std::string>{"f", "f.tmp"}));
  EXPECT_EQ(read_file(folder.file("f.tmp")), "the user's");
}

TEST(FileLock, LastsUntilItsOwnDescriptorIsClosed) {
  const testing::TempDir folder;
  LockedFile holder = open_locked(folder.file("lock"));
  EXPECT_EQ(holder.lock, LockResult::kTaken);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(open_locked(folder.file("lock")).lock, LockResult::kHeldByAnother);
  }
  holder.file = Descriptor();
  EXPECT_EQ(open_locked(folder.file("lock")).lock, LockResult::kTaken);
  EXPECT_FALSE(open_locked(folder.file("no/folder")).file);
}

TEST(Log, SpellsOutControlCharactersAndKeepsText) {
  using namespace std::string_view_literals;
  ::testing::internal::CaptureStderr();
  log::error("a\033[2J\r\n\0\x7f\xc2\x9b\u2028|\t\u00a0größer हिन्दी\u200d"sv);
  const std::string line = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(line.substr(line.find("ERROR")),
            "ERROR] a\\x1b[2J\\x0d\\x0a\\x00\\x7f\\u009b\\u2028|\t\u00a0größer हिन्दी\u200d\n");
}

TEST(AtomicFile, NeverReplacesAPipe) {
  const testing::TempDir folder;
  ASSERT_EQ(mkfifo(folder.file("pipe").c_str(), 0600), 0);
  EXPECT_THROW(write_file_atomically(folder.file("pipe"), "text"), UserError);
  EXPECT_TRUE(std::filesystem::is_fifo(folder.file("pipe")));
}

TEST(ReadFile, RefusesMissingAndOversizedFiles) {
  const testing::TempDir folder;
  EXPECT_THROW(read_file(folder.file("absent")), UserError);
  EXPECT_THROW(read_file(folder.write("f", "12345"), 4), UserError);
  EXPECT_THROW(MappedFile{folder.path()}, UserError);
}

}  // namespace
}  // namespace onmt
