#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cases/bench.h"

namespace onmt::cases {
namespace {

double tolerance_of(DType dtype) {
  if (dtype == DType::kF32) return 1e-4;
  return dtype == DType::kF16 ? 5e-3 : 4e-2;
}

// An overflow may show as infinity or as NaN; minus infinity is a result like any other.
bool agrees(double actual, double expected, double allowed) {
  if (std::isfinite(expected)) return std::abs(actual - expected) <= allowed;
  return expected < 0 ? actual == expected : !std::isfinite(actual);
}

std::vector<float> values_of(const Matrix& view, const std::byte* first) {
  std::vector<float> values(view.elements());
  for (std::size_t r = 0; r < static_cast<std::size_t>(view.rows); ++r) {
    to_floats(first + r * view.stride * size_of(view.dtype), view.dtype, &values[r * view.cols],
              view.cols);
  }
  return values;
}

// Errors are relative to the value plus the typical value, since sums cancel.
std::string compare_matrix(const Tensor& tensor, const std::vector<float>& actual,
                           const std::vector<float>& expected, double tolerance) {
  double squares = 0;
  double count = 0;
  for (const double value : expected) {
    if (value == 0 || !std::isfinite(value)) continue;
    squares += value * value;
    ++count;
  }
  const double typical = count > 0 ? std::sqrt(squares / count) : 1;
  const int cols = tensor.shape.padded_cols();
  std::string first;
  int wrong = 0;
  for (int i = 0; i < static_cast<int>(expected.size()); ++i) {
    const bool padding = tensor.shape.is_padding(i / cols, i % cols);
    const bool written = tensor.role != Role::kOutput || !std::isnan(actual[i]);
    const double allowed = tolerance * (std::abs(expected[i]) + typical);
    if (padding ? actual[i] == 0 : written && agrees(actual[i], expected[i], allowed)) continue;
    if (++wrong > 1) continue;
    first = fmt::format("row {}, column {}{} is {}, not {}", i / cols, i % cols,
                        padding ? " (padding)" : "", actual[i], expected[i]);
  }
  return wrong == 0 ? "" : fmt::format("{}; {} of {} values differ", first, wrong, actual.size());
}

double field_value(const std::byte* bytes, char field) {
  const auto read = [bytes](auto value) {
    std::memcpy(&value, bytes, sizeof(value));
    return static_cast<double>(value);
  };
  if (field == 'i') return read(std::int32_t{});
  return field == 'f' ? read(float{}) : read(double{});
}

std::string compare_array(const std::string& fields, const std::byte* actual,
                          const std::byte* expected, std::size_t bytes, double tolerance) {
  for (std::size_t i = 0, at = 0; at < bytes; ++i) {
    const char field = fields[i % fields.size()];
    const double got = field_value(actual + at, field);
    const double wanted = field_value(expected + at, field);
    if (!agrees(got, wanted, field == 'i' ? 0 : tolerance * (std::abs(wanted) + 1))) {
      return fmt::format("value {} is {}, not {}", i, got, wanted);
    }
    at += field == 'd' ? sizeof(double) : sizeof(float);
  }
  return "";
}

}  // namespace

std::string Bench::check(const Allocation& allocation,
                         const std::vector<std::byte>& expected) const {
  const Tensor& tensor = allocation.tensor;
  const Matrix& view = allocation.view;
  const std::vector<std::byte> actual = contents(allocation);
  if (tensor.role == Role::kInput) return actual == allocation.initial ? "" : "an input changed";

  const std::size_t bytes = actual.size() - 2 * kGuardBytes;
  const std::size_t first =
      view ? static_cast<std::byte*>(view.data) - allocation.buffer.as<std::byte>() : kGuardBytes;
  std::vector<std::byte> guards = actual;
  for (std::size_t r = 0; r < static_cast<std::size_t>(view ? view.rows : 1); ++r) {
    const std::size_t at = first + r * view.stride * size_of(view.dtype);
    std::memcpy(&guards[at], &allocation.initial[at],
                view ? view.cols * size_of(view.dtype) : bytes);
  }
  if (guards != allocation.initial) return "memory outside it was written";
  if (tensor.role == Role::kScratch) return "";

  const double slack = view.dtype == DType::kF32 ? 1 : tensor.slack;
  const double tolerance = slack * std::max(tolerance_of(view.dtype),
                                            tolerance_of(fp32_arithmetic_ ? DType::kF32 : dtype()));
  if (view) {
    return compare_matrix(tensor, values_of(view, &actual[first]),
                          values_of(view, &expected[first]), tolerance);
  }
  const int checked = tensor.shape.live_rows;
  return compare_array(allocation.fields, &actual[first], &expected[first],
                       checked < 0 ? bytes : checked * sizeof(float), tolerance);
}

std::vector<std::string> Bench::differences_from(const Bench& reference) const {
  std::vector<std::string> faults;
  for (std::size_t i = 0; i < allocations_.size(); ++i) {
    const std::string fault =
        check(allocations_[i], reference.contents(reference.allocations_.at(i)));
    if (!fault.empty()) faults.push_back(fmt::format("{}: {}", allocations_[i].tensor.name, fault));
  }
  return faults;
}

}  // namespace onmt::cases
