#include "onmt/base/files.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include "support/temp_dir.h"

namespace onmt {
namespace {

TEST(AtomicFile, KeepsTheOldFileUntilCommitted) {
  const testing::TempDir folder;
  const std::string path = folder.write("f", "old");
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_FALSE(std::filesystem::exists(path + ".tmp"));
  write_file_atomically(path, "new");
  EXPECT_EQ(MappedFile(path).bytes(), "new");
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
