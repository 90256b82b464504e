// Reads parts of a corpus file, however many such files a run has.
#include "data/corpus/random_access_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

// Descriptors are given out lowest first, so a high one means that few are left. Half of them stay
// free for checkpoints, sockets and drivers. The soft limit, often 1,024, is raised on the way.
bool can_spare(const Descriptor& file) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto is_low = [&] { return static_cast<rlim_t>(file.get()) < limit.rlim_cur / 2; };
  if (is_low()) return true;
  limit.rlim_cur = limit.rlim_max;
  return setrlimit(RLIMIT_NOFILE, &limit) == 0 && is_low();
}

}  // namespace

RandomAccessFile::RandomAccessFile(Descriptor file, std::string path)
    : path_(std::move(path)), size_(file.file_size()) {
  if (!file) return;
  if (can_spare(file)) {
    held_ = std::move(file);
  } else if (path_.empty()) {
    mapped_ = std::make_unique<MappedFile>(fmt::format("/proc/self/fd/{}", file.get()));
  }
}

bool RandomAccessFile::read(std::int64_t offset, std::span<char> buffer) const {
  if (mapped_) return mapped_->bytes().copy(buffer.data(), buffer.size(), offset) == buffer.size();
  const Descriptor opened = held_ ? Descriptor() : Descriptor::for_reading(path_);
  const Descriptor& file = held_ ? held_ : opened;
  while (!buffer.empty()) {
    const ssize_t count = file ? pread(file.get(), buffer.data(), buffer.size(), offset) : -1;
    if (count == 0) return false;
    if (count < 0 && (!file || errno != EINTR)) {
      throw RunError(fmt::format("cannot read {}: {}",
                                 path_.empty() ? "the temporary copy of a corpus" : path_,
                                 system_reason()));
    }
    if (count < 0) continue;
    buffer = buffer.subspan(count);
    offset += count;
  }
  return true;
}

void RandomAccessFile::prefetch(std::int64_t offset, std::int64_t bytes) const {
  if (held_) posix_fadvise(held_.get(), offset, bytes, POSIX_FADV_WILLNEED);
}

}  // namespace onmt
