// The unpacked, decoded contents of a file or pipe.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/io/decompressor.h"
#include "text/io/transcoder.h"

namespace onmt {

// The contents of a file or pipe, unpacked and as UTF-8, in pieces of bounded size.
class TextStream {
 public:
  // "-" is stdin. Throws UserError if `path` cannot be opened.
  explicit TextStream(const std::string& path);
  ~TextStream();
  TextStream(const TextStream&) = delete;
  TextStream& operator=(const TextStream&) = delete;

  // Appends the next piece, which may be empty, to `text`. Waits for a writer at most once.
  void read(std::string& text);
  // Whether `read` would not wait, after at most `wait_ms`.
  bool readable(int wait_ms) const;
  bool ended() const { return ended_; }

  const std::string& name() const { return name_; }
  bool is_regular_file() const { return file_size_ >= 0; }
  double progress() const;

  // What follows holds once `format_known`.
  bool format_known() const { return transcoder_.decided(); }
  bool is_plain() const { return !decompressor_ && transcoder_.is_utf8(); }
  std::size_t mark_bytes() const { return transcoder_.mark_bytes(); }

 private:
  bool needs_input() const { return !sniffed_ || (unread_.empty() && !output_waiting_); }
  bool read_input();

  std::string name_;
  int descriptor_ = -1;
  std::int64_t file_size_ = -1;
  std::int64_t bytes_read_ = 0;
  std::vector<char> input_;
  std::string_view unread_;  // the part of `input_` that is still to be decoded
  std::vector<char> unpacked_;
  std::unique_ptr<Decompressor> decompressor_;
  Transcoder transcoder_;
  bool sniffed_ = false;
  bool output_waiting_ = false;
  bool ended_ = false;
};

}  // namespace onmt
