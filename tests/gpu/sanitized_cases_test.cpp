// The small cases, with the kernels under AddressSanitizer and UndefinedBehaviorSanitizer.
#include "backend/cases/cases.h"
#include "gpu/virtual_card.h"

namespace onmt {
namespace {

bool add_sanitized_card(const char* name, int architecture, Precision precision) {
  return cases::register_backend(
      {name,
       [=] { return open_virtual_card({.architecture = architecture}, {.precision = precision}); },
       cases::Size::kSmall});
}

const bool kSanitizedHalf = add_sanitized_card("Sm80Fp16", 80, Precision::kFp16);
const bool kSanitizedSingle = add_sanitized_card("Sm75Fp32", 75, Precision::kFp32);

}  // namespace
}  // namespace onmt
