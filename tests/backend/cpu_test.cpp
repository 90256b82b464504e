#include "onmt/backend/cpu.h"

#include "backend/cases/cases.h"

namespace onmt {
namespace {

const bool kOneThread = cases::register_backend({"Cpu", [] { return make_cpu_backend(1); }});
const bool kThreeThreads = cases::register_backend(
    {"CpuThreads", [] { return make_cpu_backend(3); }, cases::Size::kMedium});

}  // namespace
}  // namespace onmt
