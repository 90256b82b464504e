// Unpacks compressed streams.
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
  virtual ~Decompressor() = default;

  // Consumes the front of `input` and returns the number of bytes written to `output`. More may be
  // waiting if that fills it. Throws UserError on damaged data.
  virtual std::size_t unpack(std::string_view& input, std::span<char> output) = 0;
  // Whether the stream may end here.
  virtual bool at_member_end() const = 0;
};

// Whether more bytes could still turn `head` into the start of a gzip or zstd stream.
bool is_partial_magic(std::string_view head);

// For the stream that starts with `head`; null if it is not compressed. Throws UserError, naming
// `name`, for a compression that is recognised but not supported.
std::unique_ptr<Decompressor> make_decompressor(std::string_view head, const std::string& name);

}  // namespace onmt
