// Names source lines that a model would read better in another Unicode normal form.
#include "onmt/text/source_form.h"

#include <algorithm>
#include <utility>

#include "onmt/text/scripts.h"
#include "text/unicode.h"

namespace onmt {

std::string unicode_form_warning(const TextCodec& codec, std::string_view line,
                                 const TokenIds& ids) {
  if (codec.recipe().source_form() != UnicodeForm::kKeep) return "";
  // Tokens that are unknown or spelled in bytes, then all tokens.
  const auto cost = [&](const TokenIds& encoded) {
    const auto is_foreign = [&](TokenId id) {
      return id == codec.special_ids().unknown.source ||
             codec.vocabulary(Side::kSource).token(id).starts_with("<0x");
    };
    return std::pair(std::ranges::count_if(encoded, is_foreign), encoded.size());
  };
  if (!is_nfc(line)) {
    const TokenIds composed = codec.encode(Side::kSource, to_nfc(line));
    if (composed == ids || cost(ids) < cost(composed)) return "";
    return "it has combining marks that Unicode's form NFC composes or reorders, and this model "
           "reads the two forms differently; -src_unicode_form nfc normalises the input";
  }
  if (cost(ids).first == 0) return "";
  const std::string decomposed = decompose(line);
  if (decomposed == line || cost(codec.encode(Side::kSource, decomposed)).first > 0) return "";
  return "this model knows its accented letters only with combining marks (NFD); "
         "-src_unicode_form nfd normalises the input";
}

}  // namespace onmt
