// Turns bytes into UTF-8 text.
#include "onmt/text/text_decoder.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include "onmt/base/error.h"

namespace onmt {

TextDecoder::TextDecoder(std::string_view& head, const std::string& file, DeclaredEncoding declared)
    : converter_(nullptr, ucnv_close) {
  UErrorCode status = U_ZERO_ERROR;
  if (head.empty()) return;
  std::int32_t mark_bytes = 0;
  const char* named = ucnv_detectUnicodeSignature(
      head.data(), static_cast<std::int32_t>(head.size()), &mark_bytes, &status);
  // ICU also knows the marks of UTF-7 and the like, which plain text may begin with.
  std::string encoding = named == nullptr ? "" : named;
  if (encoding == "UTF-8" || encoding.ends_with("BE") || encoding.ends_with("LE")) {
    mark_bytes_ = mark_bytes;
    head.remove_prefix(mark_bytes_);
  } else {
    encoding = declared == nullptr ? "" : declared(head);
  }
  if (encoding.empty() || ucnv_compareNames(encoding.c_str(), "UTF-8") == 0) return;
  converter_.reset(ucnv_open(encoding.c_str(), &status));
  ucnv_setToUCallBack(converter_.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr,
                      &status);
  if (U_SUCCESS(status) != 0) return;
  throw UserError(file + " says that its encoding is \"" + encoding +
                  "\", which is unknown; correct that name, or save the file as UTF-8");
}

void TextDecoder::decode(std::string_view bytes, bool last, std::string& text) {
  if (is_utf8()) {
    text += bytes;
    return;
  }
  std::u16string units(2 * bytes.size() + 4, u'\0');
  const char* source = bytes.data();
  while (true) {
    UErrorCode status = U_ZERO_ERROR;
    char16_t* end = units.data();
    ucnv_toUnicode(converter_.get(), &end, end + units.size(), &source, bytes.data() + bytes.size(),
                   nullptr, static_cast<UBool>(last), &status);
    icu::UnicodeString(0, units.data(), static_cast<std::int32_t>(end - units.data()))
        .toUTF8String(text);
    if (U_SUCCESS(status) != 0) return;
    text += '\xFF';
  }
}

}  // namespace onmt
