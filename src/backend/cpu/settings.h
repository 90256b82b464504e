// The instruction set, threads and precision of a CPU back end.
#pragma once

#include <cstdint>
#include <memory>

#include "backend/cpu/weight_cache.h"
#include "onmt/backend/backend.h"

namespace onmt::cpu {

// kBaseline is SSSE3 on x86-64 and NEON on AArch64.
enum class InstructionSet : std::uint8_t { kBaseline, kAvx2, kAvx512 };

struct Settings {
  int threads = 1;
  InstructionSet instruction_set = InstructionSet::kBaseline;
  Precision precision = Precision::kFp32;  // of GEMMs; never kFp16
  bool vnni = false;  // whether int8 uses it; the numbers are the same either way
};

// The best that the processor has and the variable ONMT_INSTRUCTIONS allows.
InstructionSet best_instruction_set();
// Whether the processor has a dot-product instruction for int8 (VNNI) or for bf16.
bool has_dot_instruction(InstructionSet instruction_set, Precision precision);

// The processor must support what `settings` asks for. bf16 needs its instruction with AVX-512, and
// is slowly imitated with the other instruction sets.
std::unique_ptr<Backend> make_backend(
    const Settings& settings,
    const std::shared_ptr<SharedMemory>& memory = std::make_shared<SharedMemory>());

}  // namespace onmt::cpu
