// Turns bytes into UTF-8 text.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

struct UConverter;

namespace onmt {

// For formats that name their own encoding: finds that name in a file's first bytes, if it is
// there.
using DeclaredEncoding = std::string (*)(std::string_view head);

// A stream is in the encoding that its byte-order mark names, else in the one that it declares,
// else in UTF-8, which passes unchecked. What ICU cannot convert becomes an invalid byte, so that
// its line is reported.
class TextDecoder {
 public:
  // `head` is the start of the stream, and loses its mark. Throws UserError, naming `file`, if it
  // declares an unknown encoding.
  TextDecoder(std::string_view& head, const std::string& file, DeclaredEncoding declared);

  // Appends to `text`. `last` says that the stream ends with `bytes`.
  void decode(std::string_view bytes, bool last, std::string& text);

  bool is_utf8() const { return converter_ == nullptr; }
  std::size_t mark_bytes() const { return mark_bytes_; }

 private:
  std::unique_ptr<UConverter, void (*)(UConverter*)> converter_;
  std::size_t mark_bytes_ = 0;
};

}  // namespace onmt
