#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "onmt/backend/backend.h"
#include "onmt/backend/buffer.h"
#include "onmt/base/random.h"

namespace onmt::cases {

// `groups` runs (heads, or the halves of a gate) of `cols` columns, each padded with zeros to a
// multiple of 8. Rows from `live_rows` on are zero too, unless that is negative.
struct Shape {
  int rows = 1;
  int cols = 0;
  int groups = 1;
  int live_rows = -1;

  int padded_cols() const { return groups * round_up(cols, kPadMultiple); }
  bool is_padding(int row, int col) const {
    return col % round_up(cols, kPadMultiple) >= cols || (live_rows >= 0 && row >= live_rows);
  }
  Shape live(int count) const { return {rows, cols, groups, count}; }
  Shape vector() const { return {1, cols, groups}; }
};

// What an operation may do to a tensor.
enum class Role : std::uint8_t {
  kInput,    // nothing
  kOutput,   // overwrite all of it; it starts as NaN
  kUpdated,  // change it as the reference does
  kScratch,  // anything
};

struct Tensor {
  const char* name;
  Shape shape;
  Role role = Role::kInput;
  bool fp32 = false;  // rather than the back end's dtype
  float spread = 1;   // of its random values
  // Optional: the value at (row, column), given the random one.
  std::function<float(int, int, float)> value;
  float slack = 1;  // multiplies its tolerance in a 16-bit dtype
};

// The device memory of one case, reached only through upload and download. Its contents depend on
// the case's name alone, and every allocation lies between guards of NaNs.
class Bench {
 public:
  Bench(Backend& backend, const std::string& name) : backend_(backend), random_(1, name) {}
  ~Bench() { backend_.weights_changed(); }
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;

  Backend& backend() const { return backend_; }
  int below(int bound) { return static_cast<int>(random_.below(bound)); }
  float uniform() { return static_cast<float>(below(1 << 24)) / (1 << 24); }

  // Later matrices get guard columns on both sides of every row.
  void use_strided_views(bool strided) { strided_ = strided; }
  // The case has no 16-bit intermediate, so fp32 results are held to fp32's tolerance.
  void expect_fp32_arithmetic() { fp32_arithmetic_ = true; }

  Matrix matrix(const Tensor& tensor) {
    return matrix(tensor, tensor.fp32 ? DType::kF32 : dtype());
  }
  Matrix matrix(const Tensor& tensor, DType dtype);
  Matrix input(const char* name, Shape shape, float spread = 1);
  Matrix output(const char* name, Shape shape);
  // fp32, and not zero to begin with, since it is added to.
  Matrix parameter_gradient(const char* name, Shape shape);

  // `fields` has a letter for each field of T: i for a 32-bit integer, which must match exactly, f
  // for a float and d for a double.
  template <typename T>
  T* array(const char* name, const std::vector<T>& values, const char* fields = "i",
           Role role = Role::kInput) {
    return static_cast<T*>(
        add_array({name, {}, role}, values.data(), values.size() * sizeof(T), fields));
  }
  // Only the first `checked` values are compared.
  float* float_output(const char* name, int count, int checked = -1);
  std::int32_t* id_output(const char* name, int count);

  // The rows are padded, and followed by `extra_rows` more of padding.
  SeqLayout layout(const std::vector<int>& lengths, int extra_rows = 0);
  Dropout dropout(float rate, int rows);

  // What is wrong here, given the same case run on the reference.
  std::vector<std::string> differences_from(const Bench& reference) const;

 private:
  struct Allocation {
    Tensor tensor;
    Matrix view;         // absent for an array
    std::string fields;  // empty for a matrix
    std::vector<std::byte> initial;
    Buffer buffer;
  };
  static constexpr std::size_t kGuardBytes = 272;  // leaves no more than 16-byte alignment

  DType dtype() const { return backend_.info().dtype; }
  void* add_array(const Tensor& tensor, const void* values, std::size_t bytes, const char* fields);
  std::byte* place(Allocation& allocation);
  std::vector<std::byte> contents(const Allocation& allocation) const;
  std::string check(const Allocation& allocation, const std::vector<std::byte>& expected) const;

  Backend& backend_;
  Random random_;
  bool strided_ = false;
  bool fp32_arithmetic_ = false;
  std::deque<Allocation> allocations_;
};

}  // namespace onmt::cases
