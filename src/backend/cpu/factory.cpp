// Chooses the instruction set and makes the CPU back end.
#include <fmt/core.h>
#include <hwy/targets.h>
#include <strings.h>

#include <algorithm>
#include <cstdlib>

#include "backend/cpu/runtime.h"
#include "backend/cpu/settings.h"
#include "onmt/backend/cpu.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace onmt::cpu {
namespace {

// The most that the user allows, so that one machine can stand in for an older one.
InstructionSet allowed_instruction_set() {
  const char* name = std::getenv("ONMT_INSTRUCTIONS");
  if (name == nullptr || *name == '\0' || strcasecmp(name, "avx512") == 0) {
    return InstructionSet::kAvx512;
  }
  if (strcasecmp(name, "avx2") == 0) return InstructionSet::kAvx2;
  if (strcasecmp(name, "baseline") == 0) return InstructionSet::kBaseline;
  throw UserError(fmt::format(
      "ONMT_INSTRUCTIONS is '{}'. Set it to baseline, avx2 or avx512, or unset it.", name));
}

}  // namespace

// simd/backend.cpp defines this in the namespace that Highway gives each instruction set.
#define ONMT_DECLARE_FACTORY(name)                                                         \
  namespace name {                                                                         \
  std::unique_ptr<Backend> make_simd_backend(const Settings& settings,                     \
                                             const std::shared_ptr<SharedMemory>& memory); \
  }

#ifdef __x86_64__
ONMT_DECLARE_FACTORY(N_SSSE3)
ONMT_DECLARE_FACTORY(N_AVX2)
ONMT_DECLARE_FACTORY(N_AVX3)

InstructionSet best_instruction_set() {
  const auto supported = hwy::SupportedTargets();
  InstructionSet best = InstructionSet::kBaseline;
  if ((supported & HWY_AVX2) != 0) best = InstructionSet::kAvx2;
  if ((supported & HWY_AVX3) != 0) best = InstructionSet::kAvx512;
  return std::min(best, allowed_instruction_set());
}

bool has_dot_instruction(InstructionSet instruction_set, Precision precision) {
  struct {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  } first, second;
  __get_cpuid_count(7, 0, &first.eax, &first.ebx, &first.ecx, &first.edx);
  if (first.eax >= 1) __get_cpuid_count(7, 1, &second.eax, &second.ebx, &second.ecx, &second.edx);
  if (instruction_set == InstructionSet::kAvx512) {
    return (precision == Precision::kInt8 && (first.ecx & bit_AVX512VNNI) != 0) ||
           (precision == Precision::kBf16 && (second.eax & bit_AVX512BF16) != 0);
  }
  constexpr unsigned kAvxVnni = 1U << 4;
  return instruction_set == InstructionSet::kAvx2 && precision == Precision::kInt8 &&
         (second.eax & kAvxVnni) != 0 && allowed_instruction_set() > InstructionSet::kAvx2;
}

std::unique_ptr<Backend> make_backend(const Settings& settings,
                                      const std::shared_ptr<SharedMemory>& memory) {
  switch (settings.instruction_set) {
    case InstructionSet::kAvx512:
      return N_AVX3::make_simd_backend(settings, memory);
    case InstructionSet::kAvx2:
      return N_AVX2::make_simd_backend(settings, memory);
    default:
      return N_SSSE3::make_simd_backend(settings, memory);
  }
}
#else
ONMT_DECLARE_FACTORY(N_NEON)

InstructionSet best_instruction_set() {
  return std::min(InstructionSet::kBaseline, allowed_instruction_set());
}

bool has_dot_instruction(InstructionSet /*instruction_set*/, Precision /*precision*/) {
  return false;
}

std::unique_ptr<Backend> make_backend(const Settings& settings,
                                      const std::shared_ptr<SharedMemory>& memory) {
  return N_NEON::make_simd_backend(settings, memory);
}
#endif

}  // namespace onmt::cpu

namespace onmt {

bool cpu_has_bf16() {
  return cpu::has_dot_instruction(cpu::best_instruction_set(), Precision::kBf16);
}

std::vector<std::unique_ptr<Backend>> make_cpu_backends(std::span<const int> threads_each,
                                                        Precision precision) {
  const cpu::InstructionSet instruction_set = cpu::best_instruction_set();
  const bool dot_instruction = cpu::has_dot_instruction(instruction_set, precision);
  if (precision == Precision::kFp16) {
    log::warning("fp16 needs a GPU: the CPU computes in fp32.");
    precision = Precision::kFp32;
  } else if (precision == Precision::kBf16 && !dot_instruction) {
    log::warning("This CPU has no bf16 instructions (AVX-512 BF16): it computes in fp32.");
    precision = Precision::kFp32;
  }
  const bool vnni = precision == Precision::kInt8 && dot_instruction;
  const auto memory = std::make_shared<cpu::SharedMemory>();
  std::vector<std::unique_ptr<Backend>> backends;
  for (const int threads : threads_each) {
    backends.push_back(cpu::make_backend(
        {threads > 0 ? threads : available_cores(), instruction_set, precision, vnni}, memory));
  }
  return backends;
}

std::unique_ptr<Backend> make_cpu_backend(int threads, Precision precision) {
  return std::move(make_cpu_backends({&threads, 1}, precision).front());
}

void keep_packed_copies(Backend& backend, const Span& weights, PackedCopies how_long) {
  auto* runtime = dynamic_cast<cpu::Runtime*>(&backend);
  if (runtime != nullptr) runtime->context().weights().set_lifetime(weights, how_long);
}

void lend_pages(Backend& backend, const Span& zeros) {
  if (dynamic_cast<cpu::Runtime*>(&backend) != nullptr) cpu::free_pages(zeros.data, zeros.bytes());
}

}  // namespace onmt
