// Unpacks gzip, zstd, xz and bzip2, each with its own library.
//
// libarchive 3.6 would do all four, but it does not check gzip's checksum, so a damaged corpus
// would be trained on. It also refuses `zstd --long=28`, and holds back the lines of a pipe until
// its buffers are full.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace onmt {

// Unpacks a stream of any number of concatenated members.
class Decompressor {
 public:
  Decompressor() = default;
  virtual ~Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  // Consumes the front of `input` and returns the number of bytes written to `output`. More may be
  // waiting if that fills it. Throws UserError, naming `name`, on damaged data.
  std::size_t unpack(std::string_view& input, std::span<char> output, const std::string& name);
  // Whether the stream may end here.
  bool at_member_end() const { return at_member_end_; }

 protected:
  struct Progress {
    std::size_t input_left = 0;
    std::size_t output_left = 0;
    bool member_ended = false;
    const char* error = nullptr;
  };

 private:
  virtual void start_member() = 0;
  virtual Progress advance(std::string_view input, std::span<char> output) = 0;

  bool at_member_end_ = true;
};

// Whether more bytes could still turn `head` into the start of a compressed stream.
bool is_partial_magic(std::string_view head);

// For the stream that starts with `head`; null if it is not compressed.
std::unique_ptr<Decompressor> make_decompressor(std::string_view head);

}  // namespace onmt
