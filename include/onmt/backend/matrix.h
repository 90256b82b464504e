// Views of device memory: matrices, flat spans and packed sentences.
#pragma once

#include <cstddef>
#include <cstdint>

#include "onmt/base/dtype.h"

namespace onmt {

// Every row count, column count and stride that a back end sees is a multiple of this, except the
// single row of a vector.
inline constexpr int kPadMultiple = 8;

// A row-major view of device memory, which it does not own. `data` is 16-byte aligned. A view
// without data stands for an optional argument that is absent.
struct Matrix {
  void* data = nullptr;
  DType dtype = DType::kF32;
  int rows = 0;
  int cols = 0;
  int stride = 0;  // elements from one row to the next

  ONMT_HOST_DEVICE explicit operator bool() const { return data != nullptr; }

  template <typename T>
  ONMT_HOST_DEVICE T* row(int index) const {
    return static_cast<T*>(data) + static_cast<std::ptrdiff_t>(index) * stride;
  }

  std::size_t elements() const { return static_cast<std::size_t>(rows) * cols; }

  Matrix row_range(int first, int count) const {
    return {at(static_cast<std::size_t>(first) * stride), dtype, count, cols, stride};
  }
  Matrix col_range(int first, int count) const { return {at(first), dtype, rows, count, stride}; }

 private:
  void* at(std::size_t offset) const {
    return data == nullptr ? nullptr : static_cast<std::byte*>(data) + offset * size_of(dtype);
  }
};

// A flat run of device memory, which it does not own: a whole parameter buffer or part of one.
// `size` is a multiple of 8 and `data` is 16-byte aligned.
struct Span {
  void* data = nullptr;
  DType dtype = DType::kF32;
  std::size_t size = 0;

  ONMT_HOST_DEVICE explicit operator bool() const { return data != nullptr; }
  std::size_t bytes() const { return size * size_of(dtype); }
  Span part(std::size_t first, std::size_t count) const {
    return {static_cast<std::byte*>(data) + first * size_of(dtype), dtype, count};
  }
};

// Sentences packed end to end, one token per row, followed by padding rows that belong to none.
// Every sentence has at least one row. Padding rows hold finite values in the forward pass and
// exactly zero in every gradient.
//
// The arrays are in device memory. A GPU launch may depend on `rows` but not on `sentences` or
// `longest`, so that one recorded graph serves every batch with as many rows.
struct SeqLayout {
  int rows = 0;  // padding included
  int sentences = 0;
  int longest = 0;
  const std::int32_t* offsets = nullptr;    // [rows + 1] first row of each sentence; entries from
                                            // `sentences` on hold the first padding row
  const std::int32_t* sentence = nullptr;   // [rows] -1 for padding
  const std::int32_t* positions = nullptr;  // [rows] within the sentence; 0 for padding
};

}  // namespace onmt
