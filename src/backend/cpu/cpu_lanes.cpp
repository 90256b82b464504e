// Gives each thread of a CPU back end a back end of its own.
#include "onmt/backend/cpu_lanes.h"

#include "backend/cpu/runtime.h"

namespace onmt {
namespace {

void move_values(float* __restrict from, float* __restrict to, std::size_t count) {
  for (std::size_t first = 0; first < count; first += kPadMultiple) {
    for (std::size_t i = 0; i < kPadMultiple; ++i) to[first + i] += from[first + i];
  }
  std::fill_n(from, count, 0.0F);
}

}  // namespace

CpuLanes::CpuLanes(Backend& whole) : whole_(dynamic_cast<cpu::Runtime*>(&whole)) {}

int CpuLanes::count() const {
  return whole_ == nullptr ? 0 : whole_->context().threads();
}

Backend& CpuLanes::backend(int lane) const {
  return whole_->lane(lane);
}

void CpuLanes::run(int lanes, const std::function<void(int)>& body) const {
  whole_->context().run(lanes, [&](int lane, cpu::Scratch& /*scratch*/) { body(lane); });
}

void CpuLanes::gather(std::span<const Span> parts, const Span& total) const {
  constexpr std::size_t kPiece = 4096;
  const auto gather_piece = [&](int piece, cpu::Scratch& /*scratch*/) {
    const std::size_t first = piece * kPiece;
    for (const Span& part : parts) {
      move_values(static_cast<float*>(part.data) + first, static_cast<float*>(total.data) + first,
                  std::min(kPiece, total.size - first));
    }
  };
  whole_->context().run(static_cast<int>(ceil_div(total.size, kPiece)), gather_piece);
}

}  // namespace onmt
