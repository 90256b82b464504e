// Streams the unpacked bytes of a file or pipe.
#include "onmt/text/byte_stream.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>
#include <vector>

#include "onmt/base/descriptor.h"
#include "onmt/base/error.h"
#include "text/io/decompressor.h"

namespace onmt {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{1} << 16;
constexpr std::size_t kTarHeaderBytes = 512;

UserError unreadable(const std::string& name, int cause) {
  return UserError("cannot read " + name + ": " + std::generic_category().message(cause));
}

bool has_input(const Descriptor& file, int wait_ms) {
  pollfd request{file.get(), POLLIN, 0};
  return !file || poll(&request, 1, wait_ms) > 0;
}

// A tar archive of text files is valid UTF-8, and would be read as a corpus with odd lines in it.
void refuse_archive(std::string_view head, const std::string& name) {
  constexpr std::size_t kTarMagicAt = 257;
  const char* kind = nullptr;
  if (head.size() > kTarMagicAt && head.substr(kTarMagicAt).starts_with("ustar") &&
      head.find('\0') < kTarMagicAt) {
    kind = "a tar archive; unpack it with `tar -xf` and name the files inside";
  } else if (head.starts_with("PK\x03\x04")) {
    kind = "a zip archive or an office document; unpack it, or save it as text";
  } else if (head.starts_with("7z\xBC\xAF") || head.starts_with("Rar!\x1A")) {
    kind = "a 7z or RAR archive; unpack it and name the files inside";
  } else if (head.starts_with("\x04\x22\x4D\x18")) {
    kind = "compressed with lz4; unpack it, or use gzip, zstd, xz or bzip2";
  } else if (make_decompressor(head)) {
    kind = "compressed twice; unpack it once";
  }
  if (kind != nullptr) throw UserError(fmt::format("{} is {}", name, kind));
}

}  // namespace

struct ByteStream::State {
  bool needs_input() const { return !is_identified || (unread.empty() && !output_waiting); }

  ssize_t read_some(char* buffer, std::size_t size) {
    if (file) return ::read(file.get(), buffer, size);
    return static_cast<ssize_t>(memory.copy(buffer, size, bytes_read));
  }

  // Adds to `unread`, which is empty or a partial magic at the front of `input`. False at the end.
  bool read_input() {
    const std::size_t kept = unread.size();
    while (true) {
      const ssize_t count = read_some(input.data() + kept, input.size() - kept);
      if (count >= 0) {
        bytes_read += count;
        unread = {input.data(), kept + static_cast<std::size_t>(count)};
        return count > 0;
      }
      if (errno != EINTR && errno != EAGAIN) throw unreadable(name, errno);
      has_input(file, -1);
    }
  }

  std::string_view unpack_piece() {
    if (needs_input()) ended = !read_input();
    if (!is_identified) {
      if (!ended && is_partial_magic(unread)) return {};
      decompressor = make_decompressor(unread);
      if (decompressor) unpacked.resize(kPieceBytes);
      is_identified = true;
    }
    if (!decompressor) return std::exchange(unread, {});
    const std::size_t count = decompressor->unpack(unread, unpacked, name);
    output_waiting = count == unpacked.size();
    if (ended && !decompressor->at_member_end()) {
      throw UserError(name + ": the compressed data is truncated; copy the file again");
    }
    return {unpacked.data(), count};
  }

  std::string name;
  Descriptor file;
  std::string_view memory;      // read if there is no file
  std::int64_t file_size = -1;  // of a regular file
  std::int64_t bytes_read = 0;
  std::vector<char> input = std::vector<char>(kPieceBytes);
  std::string_view unread;  // the part of `input` that is still to be unpacked
  std::vector<char> unpacked;
  std::unique_ptr<Decompressor> decompressor;
  std::string head;          // the first unpacked bytes
  std::string_view surplus;  // of a piece that `read` gave in part
  bool is_identified = false;
  bool head_given = false;
  bool output_waiting = false;
  bool ended = false;
};

ByteStream::ByteStream(const std::string& path) : state_(std::make_unique<State>()) {
  state_->name = path == "-" ? "stdin" : path;
  state_->file = path == "-" ? Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0))
                             : Descriptor::for_reading(path);
  struct stat status {};
  if (!state_->file || fstat(state_->file.get(), &status) != 0) throw unreadable(name(), errno);
  if (S_ISDIR(status.st_mode)) throw unreadable(name(), EISDIR);
  if (S_ISREG(status.st_mode) && path != "-") state_->file_size = status.st_size;
}

ByteStream::ByteStream(const std::string& name, std::string_view bytes)
    : state_(std::make_unique<State>()) {
  state_->name = name;
  state_->memory = bytes;
}

ByteStream::~ByteStream() = default;
ByteStream::ByteStream(ByteStream&&) noexcept = default;
ByteStream& ByteStream::operator=(ByteStream&&) noexcept = default;

std::string_view ByteStream::read_piece() {
  State& state = *state_;
  if (!state.surplus.empty() || state.ended) return std::exchange(state.surplus, {});
  const std::string_view piece = state.unpack_piece();
  if (state.head_given) return piece;
  state.head += piece;
  if (!state.ended && state.head.size() < kTarHeaderBytes && piece.find('\n') == piece.npos) {
    return {};
  }
  refuse_archive(state.head, state.name);
  state.head_given = true;
  return state.head;
}

std::size_t ByteStream::read(std::span<char> buffer) {
  std::string_view piece;
  while (piece.empty() && !ended()) piece = read_piece();
  const std::size_t count = piece.copy(buffer.data(), buffer.size());
  state_->surplus = piece.substr(count);
  return count;
}

bool ByteStream::ready(int wait_ms) const {
  return !state_->surplus.empty() || !state_->needs_input() || has_input(state_->file, wait_ms);
}

bool ByteStream::ended() const {
  return state_->ended && state_->surplus.empty();
}

const std::string& ByteStream::name() const {
  return state_->name;
}

bool ByteStream::is_regular_file() const {
  return state_->file_size >= 0;
}

bool ByteStream::is_compressed() const {
  return state_->decompressor != nullptr;
}

double ByteStream::progress() const {
  if (!is_regular_file()) return -1;
  if (state_->file_size == 0) return 1;
  const auto consumed = static_cast<double>(state_->bytes_read - std::ssize(state_->unread));
  return std::min(1.0, consumed / static_cast<double>(state_->file_size));
}

std::string_view without_compression_extension(std::string_view path) {
  for (const std::string_view extension : {".gz", ".zst", ".xz", ".bz2"}) {
    if (path.ends_with(extension)) return path.substr(0, path.size() - extension.size());
  }
  return path;
}

}  // namespace onmt
