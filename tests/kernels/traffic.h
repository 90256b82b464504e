#pragma once

#include <functional>

#include "onmt/backend/meter.h"

// The bytes that our kernels move for one operation of a training step. Within a launch, each byte
// counts once if it is read and once if it is written; between launches nothing stays in a cache.
namespace onmt::budget {

// From the shapes.
double counted_traffic(const Operation& operation);

// What is added when cuBLASLt declines every epilogue.
double unfused_epilogue_traffic(const Operation& operation);
// The part of that which sums biases' gradients, as is done by default.
double bias_gradient_traffic(const Operation& operation);

// By running the kernels on the virtual GPU, which sees their 16-byte accesses.
double observed_traffic(const Operation& operation);

// How many times over the one kernel that `launch` starts reads a dense matrix, repeats included.
double passes_over(const Matrix& matrix, const std::function<void()>& launch);

}  // namespace onmt::budget
