// PyTorch's zip archives are written aligned, and read beyond 4 GiB.
#include "checkpoint/torch/zip.h"

#include <gmock/gmock.h>

#include <fstream>

#include "onmt/base/files.h"
#include "support/temp_dir.h"

namespace onmt::testing {
namespace {

TEST(Zip, EntriesAreWrittenAligned) {
  const TempDir folder;
  std::vector<std::pair<std::string, std::string_view>> entries;
  for (int length = 1; length < 70; ++length)
    entries.emplace_back(std::string(length, 'n'), "data");
  write_zip(folder.file("a.zip"), entries);
  const MappedFile file(folder.file("a.zip"));
  const std::map<std::string, ZipEntry> found = index_zip(file.bytes());
  ASSERT_EQ(found.size(), entries.size());
  for (const auto& [name, entry] : found) {
    EXPECT_EQ(entry.bytes, "data");
    EXPECT_EQ((entry.bytes.data() - file.bytes().data()) % 64, 0) << name;
  }
}

// Numbers, each with its width in bytes.
std::string packed(std::initializer_list<std::pair<std::uint64_t, int>> fields) {
  std::string bytes;
  for (const auto& [value, width] : fields)
    bytes.append(reinterpret_cast<const char*>(&value), width);
  return bytes;
}

// A sparse file laid out as torch.save does it: "a" is 5 GiB of zeros, and "b" lies beyond them.
TEST(Zip, AnArchiveAbove4GiBIsRead) {
  constexpr std::uint64_t kBig = std::uint64_t{5} << 30;
  constexpr std::uint64_t kIn64 = 0xFFFFFFFF;
  // Version, flags (the sizes follow the data), method, date and checksum.
  const std::string common = packed({{45, 2}, {8, 2}, {0, 2}, {0, 4}, {0, 4}});
  const auto local = [&](const char* name) {
    return "PK\3\4" + common + packed({{0, 8}, {1, 2}, {0, 2}}) + name;
  };
  const auto central = [&](const char* name, std::uint64_t size, std::uint64_t offset,
                           const std::string& wide) {
    return "PK\1\2" + packed({{45, 2}}) + common +
           packed(
               {{size, 4}, {size, 4}, {1, 2}, {wide.size() + 4, 2}, {0, 6}, {0, 4}, {offset, 4}}) +
           name + packed({{1, 2}, {wide.size(), 2}}) + wide;
  };
  const std::uint64_t second = local("a").size() + kBig;
  const std::string entry = local("b") + "beyond";
  const std::string directory = central("a", kIn64, 0, packed({{kBig, 8}, {kBig, 8}})) +
                                central("b", 6, kIn64, packed({{second, 8}}));
  const std::uint64_t start = second + entry.size();
  const TempDir folder;
  std::ofstream out(folder.file("big.zip"), std::ios::binary);
  (out << local("a")).seekp(static_cast<std::streamoff>(second))
      << entry << directory << "PK\6\6" << packed({{44, 8}, {45, 2}, {45, 2}, {0, 8}})
      << packed({{2, 8}, {2, 8}, {directory.size(), 8}, {start, 8}}) << "PK\6\7"
      << packed({{0, 4}, {start + directory.size(), 8}, {1, 4}}) << "PK\5\6"
      << packed({{0, 4}, {2, 2}, {2, 2}, {directory.size(), 4}, {kIn64, 4}, {0, 2}});
  out.close();
  const MappedFile file(folder.file("big.zip"));
  const std::map<std::string, ZipEntry> entries = index_zip(file.bytes());
  EXPECT_EQ(entries.at("a").bytes.size(), kBig);
  EXPECT_EQ(entries.at("b").bytes, "beyond");
}

}  // namespace
}  // namespace onmt::testing
