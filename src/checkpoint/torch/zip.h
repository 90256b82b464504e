// The zip archives that PyTorch writes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Zip archives of uncompressed entries, which is what PyTorch writes.
namespace onmt {

struct ZipEntry {
  std::string_view bytes;
  std::uint32_t crc = 0;  // 0 where the writer did not compute one

  // Throws Malformed if the bytes do not match `crc`.
  void verify() const;
};

// The entries of the archive whose contents are `mapped`, as views into it. Throws Malformed.
std::map<std::string, ZipEntry> index_zip(std::string_view mapped);

// Writes atomically, with each entry's bytes aligned to 64.
void write_zip(const std::string& path,
               const std::vector<std::pair<std::string, std::string_view>>& entries);

}  // namespace onmt
