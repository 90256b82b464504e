// Writes CTranslate2's model.bin.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "checkpoint/mapped_tensor.h"
#include "onmt/checkpoint/export.h"

namespace onmt {

// The contents of a CTranslate2 model.bin: binary version 6, TransformerSpec revision 7.
// Matrices are made and converted one at a time while the file is written.
class CTranslate2Variables {
 public:
  explicit CTranslate2Variables(Quantization quantization) : quantization_(quantization) {}

  // The type of `value` is the stored one: int8_t for flags, int16_t, int32_t or float.
  template <typename Scalar>
  void add_scalar(const std::string& name, Scalar value) {
    const Type type = std::is_floating_point_v<Scalar> ? Type::kFloat32
                      : sizeof value == 1              ? Type::kInt8
                      : sizeof value == 2              ? Type::kInt16
                                                       : Type::kInt32;
    variables_[name] = {type, {}, {reinterpret_cast<const char*>(&value), sizeof value}};
  }
  void add_floats(const std::string& name, const HostTensor& tensor);
  // The matrix of a linear layer or an embedding; as integers, it gains `name`_scale.
  void add_weight(const std::string& name, std::function<HostTensor()> make);
  // Gives a variable, and its scale if it has one, a second name.
  void add_alias(const std::string& name, const std::string& original);

  void write(const std::string& path) const;

 private:
  enum class Type : std::uint8_t { kFloat32, kInt8, kInt16, kInt32, kFloat16 };
  struct Variable {
    Type type = Type::kFloat32;
    Shape shape;
    std::string bytes;
  };

  bool has_integer_weights() const;
  Variable as_floats(const HostTensor& tensor) const;

  // The integers and their scales: one for each row in int8, and one for all in int16.
  template <typename Int>
  static std::pair<Variable, Variable> quantized(const HostTensor& tensor);

  Quantization quantization_;
  std::map<std::string, Variable> variables_;
  std::map<std::string, std::function<HostTensor()>> weights_;
  std::map<std::string, std::string> aliases_;
};

}  // namespace onmt
