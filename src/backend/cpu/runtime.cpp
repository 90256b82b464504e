// The part of the CPU back end that no instruction set changes.
#include "backend/cpu/runtime.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "onmt/base/error.h"

namespace onmt::cpu {
namespace {

std::string describe(const Settings& settings) {
  const char* instructions = "128-bit vectors";
  if (settings.instruction_set == InstructionSet::kAvx2) instructions = "AVX2";
  if (settings.instruction_set == InstructionSet::kAvx512) instructions = "AVX-512";
  const char* arithmetic = "";
  if (settings.precision == Precision::kBf16) arithmetic = ", bf16 GEMMs";
  if (settings.precision == Precision::kInt8) {
    arithmetic = settings.vnni ? ", int8 GEMMs with VNNI" : ", int8 GEMMs";
  }
  return fmt::format("CPU ({} thread{}, {}{})", settings.threads, settings.threads == 1 ? "" : "s",
                     instructions, arithmetic);
}

// Calls body(offset, size) on pieces of `bytes` bytes.
template <typename Body>
void for_byte_ranges(Context& context, std::size_t bytes, const Body& body) {
  constexpr std::size_t kPiece = std::size_t{1} << 20;
  context.run(static_cast<int>(ceil_div(bytes, kPiece)), [&](int task, Scratch& /*scratch*/) {
    const std::size_t offset = task * kPiece;
    body(offset, std::min(kPiece, bytes - offset));
  });
}

}  // namespace

Runtime::Runtime(const Settings& settings, const std::shared_ptr<SharedMemory>& memory)
    : context_(settings, memory), info_{.name = describe(settings)} {}

GemmWork Runtime::gemm_work() const {
  GemmWork work{.flops = flops_};
  for (const auto& lane : lanes_) work.flops += lane->gemm_work().flops;
  return work;
}

Backend& Runtime::lane(int index) {
  Settings settings = context_.settings();
  settings.threads = 1;
  while (std::ssize(lanes_) <= index) lanes_.push_back(make_backend(settings, context_.memory()));
  return *lanes_[index];
}

void Runtime::release(void* memory) noexcept {
  context_.weights().forget(memory, context_.allocator().release(memory));
}

void Runtime::copy(void* target, const void* source, std::size_t bytes) {
  for_byte_ranges(context_, bytes, [&](std::size_t offset, std::size_t size) {
    std::memcpy(static_cast<char*>(target) + offset, static_cast<const char*>(source) + offset,
                size);
  });
}

void Runtime::upload(void* device, const void* host, std::size_t bytes) {
  copy(device, host, bytes);
}

void Runtime::download(void* host, const void* device, std::size_t bytes) {
  copy(host, device, bytes);
}

void Runtime::upload_async(void* device, const void* pinned, std::size_t bytes) {
  copy(device, pinned, bytes);
}

void Runtime::zero(void* device, std::size_t bytes) {
  for_byte_ranges(context_, bytes, [&](std::size_t offset, std::size_t size) {
    std::memset(static_cast<char*>(device) + offset, 0, size);
  });
}

void Runtime::convert(const Span& source, const Span& target) {
  require(source.size == target.size, "converting between spans of different sizes");
  if (source.dtype == target.dtype) {
    if (source.data != target.data) copy(target.data, source.data, source.bytes());
    return;
  }
  constexpr std::size_t kPiece = 2048;
  float values[kPiece];
  for (std::size_t first = 0; first < source.size; first += kPiece) {
    const std::size_t count = std::min(kPiece, source.size - first);
    to_floats(source.part(first, count).data, source.dtype, values, count);
    from_floats(values, target.part(first, count).data, target.dtype, count);
  }
}

const float* Runtime::rotary_table(const RotaryArgs& args) {
  if (rotary_.theta != args.theta || rotary_.dims != args.rotated_dims) {
    rotary_ = {args.theta, args.rotated_dims};
  }
  const int last = *std::max_element(args.positions, args.positions + args.values.rows);
  const int pairs = rotary_.dims / 2;
  for (auto position = static_cast<int>(rotary_.values.size() / rotary_.dims); position <= last;
       ++position) {
    rotary_.values.resize(rotary_.values.size() + rotary_.dims);
    const std::span<float> turns = std::span(rotary_.values).last(rotary_.dims);
    for (int pair = 0; pair < pairs; ++pair) {
      const double angle = position * std::pow(double{args.theta}, -2.0 * pair / rotary_.dims);
      turns[pair] = static_cast<float>(std::cos(angle));
      turns[pairs + pair] = static_cast<float>(std::sin(angle));
    }
  }
  return rotary_.values.data();
}

Context& Runtime::begin_operation() {
  context_.shared().reset();
  return context_;
}

void Runtime::count_gemm(const Matrix& result, int depth) {
  flops_ += 2.0 * static_cast<double>(result.elements()) * depth;
}

}  // namespace onmt::cpu
