// The zip archives that PyTorch writes.
#include "checkpoint/torch/zip.h"

#include <fmt/core.h>
#include <zip.h>
#include <zlib.h>

#include <cstdio>
#include <ctime>
#include <memory>
#include <tuple>

#include "checkpoint/value.h"
#include "onmt/base/dtype.h"
#include "onmt/base/files.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

constexpr zip_int64_t kMaxZipEntries = 100'000;
constexpr std::size_t kZipAlignment = 64;
constexpr std::size_t kLocalHeaderBytes = 30;
constexpr std::size_t kExtraHeaderBytes = 4;
constexpr std::size_t kZip64ExtraBytes = 20;
constexpr zip_uint16_t kPaddingField = 'F' | 'B' << 8;  // as PyTorch names it

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

// The archive owns `source`, which is freed at once if it cannot be opened.
Zip open_source(zip_source_t* source, int flags) {
  Zip archive(source == nullptr ? nullptr : zip_open_from_source(source, flags, nullptr),
              zip_discard);
  if (!archive) zip_source_free(source);
  return archive;
}

// Where the bytes of a non-empty entry start, or -1. libzip tells that only by reading one.
zip_int64_t entry_offset(zip_t* archive, zip_source_t* source, zip_uint64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(
      zip_fopen_index(archive, index, ZIP_FL_COMPRESSED), zip_fclose);
  char byte = 0;
  return entry && zip_fread(entry.get(), &byte, 1) == 1 ? zip_source_tell(source) - 1 : -1;
}

// A libzip source that writes to an open FILE. libzip's own would write under another name first.
zip_int64_t write_to_stream(void* stream, void* data, zip_uint64_t size, zip_source_cmd_t command) {
  auto* file = static_cast<std::FILE*>(stream);
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_WRITE:
      return std::fwrite(data, 1, size, file) == size ? static_cast<zip_int64_t>(size) : -1;
    case ZIP_SOURCE_SEEK_WRITE: {
      const auto* to = static_cast<zip_source_args_seek_t*>(data);
      return fseeko(file, to->offset, to->whence);
    }
    case ZIP_SOURCE_TELL_WRITE:
      return ftello(file);
    case ZIP_SOURCE_COMMIT_WRITE:
      return std::fflush(file);
    default:
      return 0;
  }
}

// Returns false on failure. `offset` is the length of the archive so far.
bool add_zip_entry(zip_t* archive, const std::string& name, std::string_view bytes,
                   std::size_t& offset) {
  constexpr std::time_t kIn1980 = 315'662'400;  // the earliest date of the format
  offset += kLocalHeaderBytes + name.size() + kExtraHeaderBytes +
            (bytes.size() > UINT32_MAX ? kZip64ExtraBytes : 0);
  const std::vector<zip_uint8_t> padding(round_up(offset, kZipAlignment) - offset, 'Z');
  offset += padding.size() + bytes.size();
  zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source, 0);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_mtime(archive, index, kIn1980, 0) == 0 &&
         zip_file_extra_field_set(archive, index, kPaddingField, ZIP_EXTRA_FIELD_NEW,
                                  padding.data(), padding.size(), ZIP_FL_LOCAL) == 0;
}

}  // namespace

void ZipEntry::verify() const {
  if (crc != 0 && crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != crc) {
    throw Malformed("it is damaged: part of it fails its checksum");
  }
}

std::map<std::string, ZipEntry> index_zip(std::string_view mapped) {
  zip_source_t* source = zip_source_buffer_create(mapped.data(), mapped.size(), 0, nullptr);
  const Zip archive = open_source(source, ZIP_RDONLY);
  if (!archive) throw Malformed("it is cut short or damaged: its zip directory is missing");
  const zip_int64_t count = zip_get_num_entries(archive.get(), 0);
  if (count > kMaxZipEntries) throw Malformed("it is a zip file of over 100,000 entries");
  std::map<std::string, ZipEntry> entries;
  for (zip_int64_t index = 0; index < count; ++index) {
    zip_stat_t entry{};
    const bool listed = zip_stat_index(archive.get(), index, ZIP_FL_ENC_RAW, &entry) == 0;
    if (entry.comp_method != ZIP_CM_STORE) {
      throw Malformed("it is a compressed archive; unpack it and name the model inside");
    }
    const std::uint64_t start = entry.size == 0 ? 0 : entry_offset(archive.get(), source, index);
    if (!listed || start > mapped.size() || entry.size > mapped.size() - start) {
      throw Malformed("its zip directory is damaged");
    }
    entries[entry.name] = {mapped.substr(start, entry.size), entry.crc};
  }
  return entries;
}

void write_zip(const std::string& path,
               const std::vector<std::pair<std::string, std::string_view>>& entries) {
  AtomicFile file(path);
  const auto fail = [&] {
    throw RunError(fmt::format("cannot write {}: {}", path, system_reason()));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(
      std::fopen(file.temporary_path().c_str(), "r+be"), std::fclose);
  if (!stream) fail();
  Zip archive = open_source(zip_source_function_create(write_to_stream, stream.get(), nullptr),
                            ZIP_CREATE | ZIP_TRUNCATE);
  std::size_t offset = 0;
  for (const auto& [name, bytes] : entries) {
    if (!archive || !add_zip_entry(archive.get(), name, bytes, offset)) fail();
  }
  if (zip_close(archive.get()) != 0) fail();
  std::ignore = archive.release();  // closing has freed it
  file.commit();
}

}  // namespace onmt
