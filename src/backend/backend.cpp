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

void GpuBackend::start_scatter_sum(const Span& /*all*/, const Span& /*mine*/) {
  throw InternalError(info().name + " has no start_scatter_sum");
}

void GpuBackend::start_gather(const Span& /*mine*/, const Span& /*all*/) {
  throw InternalError(info().name + " has no start_gather");
}

}  // namespace onmt
