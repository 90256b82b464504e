// The zip archives that PyTorch writes.
#include "checkpoint/torch/zip.h"

#include <fmt/core.h>
#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <array>
#include <memory>

#include "checkpoint/value.h"
#include "onmt/base/dtype.h"
#include "onmt/base/files.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

constexpr std::size_t kMaxZipEntries = 100'000;
constexpr std::size_t kZipAlignment = 64;
constexpr std::size_t kLocalHeaderBytes = 30;
constexpr std::size_t kExtraHeaderBytes = 4;
constexpr std::size_t kZip64ExtraBytes = 20;
constexpr std::size_t kZipChunkBytes = std::size_t{1} << 30;

// An extra field that only moves the entry's bytes to the next boundary after `offset`.
std::string padding_field(std::size_t offset) {
  const std::size_t start = offset + kExtraHeaderBytes;
  const std::size_t padding = round_up(start, kZipAlignment) - start;
  return std::string{'F', 'B', static_cast<char>(padding), '\0'} + std::string(padding, 'Z');
}

// Returns false on failure. `offset` is the length of the archive so far.
bool add_zip_entry(zipFile archive, const std::string& name, std::string_view bytes,
                   std::size_t& offset) {
  const bool large = bytes.size() >= UINT32_MAX;
  offset += kLocalHeaderBytes + name.size() + (large ? kZip64ExtraBytes : 0);
  const std::string padding = padding_field(offset);
  offset += padding.size() + bytes.size();
  const zip_fileinfo undated{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  if (zipOpenNewFileInZip64(archive, name.c_str(), &undated, padding.data(), padding.size(),
                            nullptr, 0, nullptr, 0, 0, large ? 1 : 0) != ZIP_OK) {
    return false;
  }
  for (std::size_t start = 0; start < bytes.size(); start += kZipChunkBytes) {
    const std::string_view chunk = bytes.substr(start, kZipChunkBytes);
    if (zipWriteInFileInZip(archive, chunk.data(), chunk.size()) != ZIP_OK) return false;
  }
  return zipCloseFileInZip(archive) == ZIP_OK;
}

}  // namespace

void ZipEntry::verify() const {
  if (crc != 0 && crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != crc) {
    throw Malformed("it is damaged: part of it fails its checksum");
  }
}

std::map<std::string, ZipEntry> index_zip(const std::string& path, std::string_view mapped) {
  const std::unique_ptr<void, decltype(&unzClose)> archive(unzOpen64(path.c_str()), &unzClose);
  if (!archive) throw Malformed("it is cut short or damaged: its zip directory is missing");
  std::map<std::string, ZipEntry> entries;
  int status = unzGoToFirstFile(archive.get());
  for (std::size_t count = 0; status == UNZ_OK; status = unzGoToNextFile(archive.get())) {
    if (++count > kMaxZipEntries) throw Malformed("it is a zip file of over 100,000 entries");
    unz_file_info64 info{};
    std::array<char, 1024> name{};
    if (unzGetCurrentFileInfo64(archive.get(), &info, name.data(), name.size() - 1, nullptr, 0,
                                nullptr, 0) != UNZ_OK ||
        unzOpenCurrentFile2(archive.get(), nullptr, nullptr, 1) != UNZ_OK) {
      break;
    }
    if (info.compression_method != 0) {
      throw Malformed("it is a compressed archive; unpack it and name the model inside");
    }
    const std::uint64_t start = unzGetCurrentFileZStreamPos64(archive.get());
    unzCloseCurrentFile(archive.get());
    if (start > mapped.size() || info.uncompressed_size > mapped.size() - start) break;
    entries[name.data()] = {mapped.substr(start, info.uncompressed_size),
                            static_cast<std::uint32_t>(info.crc)};
  }
  if (status != UNZ_END_OF_LIST_OF_FILE) throw Malformed("its zip directory is damaged");
  return entries;
}

void write_zip(const std::string& path,
               const std::vector<std::pair<std::string, std::string_view>>& entries) {
  AtomicFile file(path);
  zipFile archive = zipOpen64(file.temporary_path().c_str(), APPEND_STATUS_CREATE);
  bool written = archive != nullptr;
  std::size_t offset = 0;
  for (const auto& [name, bytes] : entries) {
    written = written && add_zip_entry(archive, name, bytes, offset);
  }
  if (archive != nullptr && zipClose(archive, nullptr) != ZIP_OK) written = false;
  if (!written) throw RunError(fmt::format("cannot write {}: {}", path, system_reason()));
  file.commit();
}

}  // namespace onmt
