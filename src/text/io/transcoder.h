// Turns UTF-16 into UTF-8 and drops byte-order marks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace onmt {

// Turns a stream of UTF-8, or of UTF-16 with a byte-order mark, into UTF-8 without the mark. Broken
// UTF-16 becomes an invalid byte, so that the line that holds it is reported.
class Transcoder {
 public:
  explicit Transcoder(std::string name) : name_(std::move(name)) {}

  // Appends to `text`. `last` says that the stream ends with `bytes`. Throws UserError for UTF-32
  // and for UTF-16 without a mark.
  void convert(std::string_view bytes, bool last, std::string& text);

  bool decided() const { return encoding_ != Encoding::kUndecided; }
  bool is_utf8() const { return encoding_ == Encoding::kUtf8; }
  std::size_t mark_bytes() const { return mark_bytes_; }

 private:
  enum class Encoding { kUndecided, kUtf8, kUtf16Little, kUtf16Big };

  void decide();
  void convert_held_utf16(bool last, std::string& text);

  std::string name_;
  Encoding encoding_ = Encoding::kUndecided;
  std::size_t mark_bytes_ = 0;
  std::string held_;  // not yet converted
};

}  // namespace onmt
