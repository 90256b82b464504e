// The defaults of the operations that a back end may lack.
#include "onmt/backend/backend.h"

#include "onmt/backend/cuda.h"
#include "onmt/base/error.h"

namespace onmt {

void Backend::sum_squares(const SumSquaresArgs& /*args*/) {
  throw InternalError(info().name + " has no sum_squares");
}

void Backend::plan_update(const PlanUpdateArgs& /*args*/) {
  throw InternalError(info().name + " has no plan_update");
}

void Backend::combine(const CombineArgs& /*args*/) {
  throw InternalError(info().name + " has no combine");
}

void Backend::adafactor(const AdafactorArgs& /*args*/) {
  throw InternalError(info().name + " has no adafactor");
}

void Backend::gemm_each(std::span<const GemmArgs> all) {
  for (const GemmArgs& args : all) gemm(args);
}

void Backend::sum_squares_each(std::span<const SumSquaresArgs> all) {
  for (const SumSquaresArgs& args : all) sum_squares(args);
}

void Backend::combine_each(std::span<const CombineArgs> all) {
  for (const CombineArgs& args : all) combine(args);
}

void Backend::update_each(std::span<const UpdateArgs> all) {
  for (const UpdateArgs& args : all) update(args);
}

void GpuBackend::start_scatter_sum(const Span& /*all*/, const Span& /*mine*/) {
  throw InternalError(info().name + " has no start_scatter_sum");
}

void GpuBackend::start_gather(const Span& /*mine*/, const Span& /*all*/) {
  throw InternalError(info().name + " has no start_gather");
}

}  // namespace onmt
