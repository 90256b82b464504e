// Reads, maps and atomically writes whole files.
#include "onmt/base/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <random>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/base/file_lock.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

constexpr std::string_view kTemporaryMark = ".onmt-";
constexpr std::size_t kTemporaryTailBytes = std::string_view(".onmt-XXXXXXXX.tmp").size();

[[noreturn]] void fail_to_read(const std::string& path) {
  throw UserError(fmt::format("cannot read {}: {}", path, system_reason()));
}

// Makes a rename durable. Some network file systems cannot, which is no reason to fail.
void sync_folder_of(const std::string& path) {
  const auto folder = Descriptor::for_reading(folder_of(path));
  if (folder.get() >= 0) fsync(folder.get());
}

void sweep_temporaries_of(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  for (const std::string& other : list_folder(folder_of(path))) {
    if (name.empty() || finished_name(other) != name) continue;
    const std::string temporary = path + other.substr(name.size());
    const Descriptor file(open(temporary.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    const LockResult lock = lock_file(file.get());
    if (lock == LockResult::kTaken) unlink(temporary.c_str());
    if (lock != LockResult::kHeldByAnother) continue;
    throw UserError(
        fmt::format("another job is writing {}. Wait for it, or choose another name", path));
  }
}

}  // namespace

std::string read_file(const std::string& path, std::size_t max_bytes) {
  const auto file = Descriptor::for_reading(path);
  if (file.get() < 0) fail_to_read(path);
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (true) {
    const ssize_t count = read(file.get(), chunk.data(), chunk.size());
    if (count == 0) return bytes;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_read(path);
    bytes.append(chunk.data(), count);
    if (bytes.size() > max_bytes) {
      throw UserError(
          fmt::format("{} is larger than the limit of {} bytes; check that it is the right file",
                      path, max_bytes));
    }
  }
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  // The rename would replace a device, a pipe or the link /dev/stdout rather than write to it.
  if (is_stream(path_) || is_folder(path_)) {
    throw UserError(fmt::format("cannot write {}: it is not a regular file; name one", path_));
  }
  sweep_temporaries_of(path_);
  temporary_path_ = fmt::format("{}{}{:08x}.tmp", path_, kTemporaryMark, std::random_device()());
  file_ = open_locked(temporary_path_, LockWait::kYes).file;
  if (!file_) fail();
}

AtomicFile::~AtomicFile() {
  if (!committed_) unlink(temporary_path_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail();
    bytes.remove_prefix(count);
  }
}

void AtomicFile::write_at(std::size_t offset, std::string_view bytes) {
  const off_t place = lseek(file_.get(), 0, SEEK_CUR);
  if (lseek(file_.get(), static_cast<off_t>(offset), SEEK_SET) < 0) fail();
  write(bytes);
  lseek(file_.get(), place, SEEK_SET);
}

void AtomicFile::commit() {
  if (fsync(file_.get()) != 0 || std::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail();
  file_ = Descriptor();
  committed_ = true;
  sync_folder_of(path_);
}

void AtomicFile::fail() const {
  throw RunError(fmt::format("cannot write {}: {}", path_, system_reason()));
}

std::string_view finished_name(std::string_view temporary_name) {
  if (temporary_name.size() <= kTemporaryTailBytes || !temporary_name.ends_with(".tmp")) return {};
  const std::size_t end = temporary_name.size() - kTemporaryTailBytes;
  return temporary_name.substr(0, temporary_name.substr(end).starts_with(kTemporaryMark) ? end : 0);
}

void write_file_atomically(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

MappedFile::MappedFile(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) fail_to_read(path);
  if (!S_ISREG(status.st_mode)) throw UserError(fmt::format("{} is not a regular file", path));
  const auto file = Descriptor::for_reading(path);
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_to_read(path);
  if (status.st_size == 0) return;
  address_ = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address_ == MAP_FAILED) fail_to_read(path);
  size_ = status.st_size;
}

MappedFile::~MappedFile() {
  if (size_ > 0) munmap(address_, size_);
}

}  // namespace onmt
