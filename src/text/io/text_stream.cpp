// The unpacked, decoded contents of a file or pipe.
#include "text/io/text_stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "onmt/base/error.h"

namespace onmt {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{1} << 16;

UserError unreadable(const std::string& name, int cause) {
  return UserError("cannot read " + name + ": " + std::generic_category().message(cause));
}

bool has_input(int descriptor, int wait_ms) {
  pollfd request{descriptor, POLLIN, 0};
  return poll(&request, 1, wait_ms) > 0;
}

}  // namespace

TextStream::TextStream(const std::string& path)
    : name_(path == "-" ? "stdin" : path), input_(kPieceBytes), transcoder_(name_) {
  descriptor_ = path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                            : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) throw unreadable(name_, errno);
  struct stat status {};
  fstat(descriptor_, &status);
  if (S_ISDIR(status.st_mode)) {
    close(descriptor_);
    throw unreadable(name_, EISDIR);
  }
  if (S_ISREG(status.st_mode) && path != "-") file_size_ = status.st_size;
}

TextStream::~TextStream() {
  close(descriptor_);
}

// Adds to `unread_`, which is empty or a partial magic at the front of `input_`. False at the end.
bool TextStream::read_input() {
  const std::size_t kept = unread_.size();
  while (true) {
    const ssize_t count = ::read(descriptor_, input_.data() + kept, input_.size() - kept);
    if (count >= 0) {
      bytes_read_ += count;
      unread_ = {input_.data(), kept + static_cast<std::size_t>(count)};
      return count > 0;
    }
    if (errno != EINTR && errno != EAGAIN) throw unreadable(name_, errno);
    has_input(descriptor_, -1);
  }
}

void TextStream::read(std::string& text) {
  if (needs_input()) ended_ = !read_input();
  if (!sniffed_) {
    if (!ended_ && is_partial_magic(unread_)) return;
    decompressor_ = make_decompressor(unread_, name_);
    if (decompressor_) unpacked_.resize(kPieceBytes);
    sniffed_ = true;
  }
  if (!decompressor_) {
    transcoder_.convert(std::exchange(unread_, {}), ended_, text);
    return;
  }
  const std::size_t count = decompressor_->unpack(unread_, unpacked_);
  output_waiting_ = count == unpacked_.size();
  if (ended_ && !decompressor_->at_member_end()) {
    throw UserError(name_ + ": the compressed data is truncated; copy the file again");
  }
  transcoder_.convert({unpacked_.data(), count}, ended_, text);
}

bool TextStream::readable(int wait_ms) const {
  return !needs_input() || has_input(descriptor_, wait_ms);
}

double TextStream::progress() const {
  if (!is_regular_file()) return -1;
  if (file_size_ == 0) return 1;
  const double consumed = static_cast<double>(bytes_read_) - static_cast<double>(unread_.size());
  return std::min(1.0, consumed / static_cast<double>(file_size_));
}

}  // namespace onmt
