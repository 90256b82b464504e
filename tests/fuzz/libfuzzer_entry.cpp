// tools/fuzz runs this with ONMT_FUZZ_TARGET, and ONMT_FUZZ_CORPUS as the folder for the seeds.
#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>

#include "fuzz/targets.h"
#include "onmt/base/error.h"
#include "onmt/base/files.h"
#include "onmt/base/log.h"

namespace {

const onmt::testing::FuzzTarget& chosen_target() {
  static const onmt::testing::FuzzTarget chosen = [] {
    const char* name = std::getenv("ONMT_FUZZ_TARGET");
    for (const auto& target : onmt::testing::fuzz_targets()) {
      if (name != nullptr && target.name == name) return target;
    }
    throw onmt::UserError("ONMT_FUZZ_TARGET names no target");
  }();
  return chosen;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  onmt::log::set_level(onmt::log::Level::kNone);
  if (const char* corpus = std::getenv("ONMT_FUZZ_CORPUS")) {
    int number = 0;
    for (const std::string& seed : chosen_target().seeds()) {
      onmt::write_file_atomically(fmt::format("{}/seed-{}", corpus, ++number), seed);
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen_target().accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
