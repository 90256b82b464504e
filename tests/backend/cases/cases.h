#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "onmt/backend/backend.h"

// The one list of cases that holds every back end to the reference.
namespace onmt::cases {

// Small cases suit an emulator under sanitizers and medium ones an emulator. Large ones need a CPU
// or a real card.
enum class Size : std::uint8_t { kSmall, kMedium, kLarge };

struct Subject {
  std::string name;  // of the GoogleTest suite
  // Called once per test; returning null skips it. The cases take their dtype from the back end.
  std::function<std::unique_ptr<Backend>()> make;
  Size largest = Size::kLarge;
};

// Adds the tests NAME.Gemm, NAME.Attention and so on; call it from a static initialiser. The
// variable ONMT_CASE restricts them to the cases whose names contain its value.
bool register_backend(const Subject& subject);

}  // namespace onmt::cases
