// Turns bytes into UTF-8 text.
#pragma once

#include <unicode/ucnv.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace onmt {

// A stream is in the encoding that its byte-order mark names, and otherwise in UTF-8, which passes
// unchecked. What ICU cannot convert becomes an invalid byte, so that its line is reported.
class TextDecoder {
 public:
  // `head` is the start of the stream, and loses its mark.
  explicit TextDecoder(std::string_view& head);

  // Appends to `text`. `last` says that the stream ends with `bytes`.
  void decode(std::string_view bytes, bool last, std::string& text);

  bool is_utf8() const { return converter_.isNull() != 0; }
  std::size_t mark_bytes() const { return mark_bytes_; }

 private:
  icu::LocalUConverterPointer converter_;
  std::size_t mark_bytes_ = 0;
};

}  // namespace onmt
