// Hands the stand-ins to the back end in place of the libraries that it would load.
#include "backend/cuda/vendor/libraries.h"
#include "support/emulator/host/machine.h"

namespace onmt::cuda {

#define ONMT_STAND_IN(name) {#name, reinterpret_cast<void*>(&::name)},

SymbolFinder open_library(Library library, std::string& problem) {
  using emulator::Fault;
  const emulator::Session session;
  std::map<std::string, void*> symbols;
  if (library == Library::kCublasLt && !session->has(Fault::kNoCublasLt)) {
    symbols = {ONMT_CUBLASLT_FUNCTIONS(ONMT_STAND_IN)};
  } else if (library == Library::kNccl && !session->has(Fault::kNoNccl)) {
    symbols = {ONMT_NCCL_FUNCTIONS(ONMT_STAND_IN)};
  } else if (library == Library::kNvml && session->has_driver() && !session->has(Fault::kNoNvml)) {
    symbols = {ONMT_NVML_FUNCTIONS(ONMT_STAND_IN)};
  } else {
    problem = "the virtual machine lacks it";
    return {};
  }
  return [symbols](const char* name) { return symbols.at(name); };
}

#undef ONMT_STAND_IN

bool kernel_driver_loaded() {
  return !emulator::Session()->has(emulator::Fault::kNoDriver);
}

}  // namespace onmt::cuda
