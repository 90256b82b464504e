#include "backend/cases/bench.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

namespace onmt::cases {
namespace {

constexpr std::byte kNanByte{0xFF};

}  // namespace

Matrix Bench::matrix(const Tensor& tensor, DType dtype) {
  const Shape& shape = tensor.shape;
  const int margin = strided_ ? kPadMultiple : 0;
  const int cols = shape.padded_cols();
  const int stride = cols + 2 * margin;
  Allocation& allocation = allocations_.emplace_back(Allocation{.tensor = tensor});
  allocation.initial.assign(2 * kGuardBytes + size_of(dtype) * shape.rows * stride, kNanByte);
  const Matrix host =
      Matrix{&allocation.initial[kGuardBytes], dtype, shape.rows, stride, stride}.col_range(margin,
                                                                                            cols);
  std::vector<float> row(cols);
  for (int r = 0; r < shape.rows && tensor.role != Role::kOutput; ++r) {
    for (int c = 0; c < cols; ++c) {
      const float value = tensor.spread * (static_cast<float>(random_.bits() >> 8) / (1 << 23) - 1);
      row[c] = tensor.value ? tensor.value(r, c, value) : value;
      if (shape.is_padding(r, c)) row[c] = 0;
    }
    from_floats(row.data(), host.row_range(r, 1).data, dtype, row.size());
  }
  allocation.view = {place(allocation) + margin * size_of(dtype), dtype, shape.rows, cols, stride};
  return allocation.view;
}

Matrix Bench::input(const char* name, Shape shape, float spread) {
  return matrix({.name = name, .shape = shape, .spread = spread});
}

Matrix Bench::output(const char* name, Shape shape) {
  return matrix({name, shape, Role::kOutput});
}

Matrix Bench::parameter_gradient(const char* name, Shape shape) {
  return matrix(
      {.name = name, .shape = shape, .role = Role::kUpdated, .fp32 = true, .spread = 0.2F});
}

float* Bench::float_output(const char* name, int count, int checked) {
  const std::vector<float> nans(count, std::numeric_limits<float>::quiet_NaN());
  return static_cast<float*>(add_array({name, {.live_rows = checked}, Role::kOutput}, nans.data(),
                                       count * sizeof(float), "f"));
}

std::int32_t* Bench::id_output(const char* name, int count) {
  constexpr std::int32_t kUnwritten = -77;
  return array(name, std::vector<std::int32_t>(count, kUnwritten), "i", Role::kOutput);
}

SeqLayout Bench::layout(const std::vector<int>& lengths, int extra_rows) {
  const int tokens = std::accumulate(lengths.begin(), lengths.end(), 0);
  const int rows = round_up(tokens, kPadMultiple) + extra_rows;
  const auto sentences = static_cast<int>(lengths.size());
  std::vector<std::int32_t> offsets(rows + 1, tokens);
  std::vector<std::int32_t> sentence(rows, -1);
  std::vector<std::int32_t> positions(rows, 0);
  for (int s = 0, row = 0; s < sentences; ++s) {
    offsets[s] = row;
    for (int position = 0; position < lengths[s]; ++position, ++row) {
      sentence[row] = s;
      positions[row] = position;
    }
  }
  return {rows,
          sentences,
          *std::max_element(lengths.begin(), lengths.end()),
          array("offsets", offsets),
          array("sentence", sentence),
          array("positions", positions)};
}

Dropout Bench::dropout(float rate, int rows) {
  if (rate == 0) return {};
  std::vector<std::uint32_t> keys(rows);
  for (std::uint32_t& key : keys) key = random_.bits();
  const StepInputs step{.seed = 0x123456789ABCDEF, .update = 41};
  return {rate, random_.bits() % 100, array("row_keys", keys),
          array("step", std::vector<StepInputs>{step})};
}

void* Bench::add_array(const Tensor& tensor, const void* values, std::size_t bytes,
                       const char* fields) {
  Allocation& allocation =
      allocations_.emplace_back(Allocation{.tensor = tensor, .fields = fields});
  allocation.initial.assign(2 * kGuardBytes + bytes, kNanByte);
  if (bytes > 0) std::memcpy(&allocation.initial[kGuardBytes], values, bytes);
  return place(allocation);
}

std::byte* Bench::place(Allocation& allocation) {
  allocation.buffer = Buffer::on_device(backend_, allocation.initial.size());
  backend_.upload(allocation.buffer.data(), allocation.initial.data(), allocation.initial.size());
  return allocation.buffer.as<std::byte>() + kGuardBytes;
}

std::vector<std::byte> Bench::contents(const Allocation& allocation) const {
  std::vector<std::byte> bytes(allocation.initial.size());
  backend_.download(bytes.data(), allocation.buffer.data(), bytes.size());
  return bytes;
}

}  // namespace onmt::cases
