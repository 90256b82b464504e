// Writes CTranslate2's model.bin.
#include "checkpoint/ctranslate2/variables.h"

#include <algorithm>
#include <cmath>

namespace onmt {
namespace {

constexpr std::uint32_t kBinaryVersion = 6;
constexpr std::uint32_t kSpecRevision = 7;

template <typename Stored, typename Number>
void append_number(std::string& out, Number number) {
  const auto stored = static_cast<Stored>(number);
  out.append(reinterpret_cast<const char*>(&stored), sizeof stored);
}

void append_name(std::string& out, const std::string& name) {
  append_number<std::uint16_t>(out, name.size() + 1);
  out.append(name).push_back('\0');
}

}  // namespace

bool CTranslate2Variables::has_integer_weights() const {
  return quantization_ == Quantization::kInt8 || quantization_ == Quantization::kInt8Float16 ||
         quantization_ == Quantization::kInt16;
}

CTranslate2Variables::Variable CTranslate2Variables::as_floats(const HostTensor& tensor) const {
  const bool half =
      quantization_ == Quantization::kFloat16 || quantization_ == Quantization::kInt8Float16;
  return {half ? Type::kFloat16 : Type::kFloat32, tensor.shape,
          std::string(converted(tensor, half ? DType::kF16 : DType::kF32).bytes())};
}

template <typename Int>
auto CTranslate2Variables::quantized(const HostTensor& tensor) -> std::pair<Variable, Variable> {
  const std::vector<float> values = tensor.floats();
  const bool per_row = sizeof(Int) == 1;
  // Each group of values gets the scale that takes its largest magnitude to `limit`.
  const std::size_t group = per_row ? tensor.shape.at(1) : values.size();
  const float limit = per_row ? 127 : 1024;
  Variable integers{per_row ? Type::kInt8 : Type::kInt16, tensor.shape};
  Variable scales{Type::kFloat32, per_row ? Shape{tensor.shape[0]} : Shape{}};
  for (std::size_t start = 0; start < values.size(); start += group) {
    float largest = 0;
    for (std::size_t index = start; index < start + group; ++index) {
      if (!std::isfinite(values[index]))
        throw UserError("the model has weights that are not finite");
      largest = std::max(largest, std::abs(values[index]));
    }
    const float scale = std::isfinite(limit / largest) ? limit / largest : 1;
    append_number<float>(scales.bytes, scale);
    for (std::size_t index = start; index < start + group; ++index) {
      append_number<Int>(integers.bytes, std::lrint(values[index] * scale));
    }
  }
  return {std::move(integers), std::move(scales)};
}

void CTranslate2Variables::add_floats(const std::string& name, const HostTensor& tensor) {
  variables_[name] = as_floats(tensor);
}

void CTranslate2Variables::add_weight(const std::string& name, std::function<HostTensor()> make) {
  weights_[name] = std::move(make);
}

void CTranslate2Variables::add_alias(const std::string& name, const std::string& original) {
  aliases_[name] = original;
  if (has_integer_weights() && weights_.contains(original)) {
    aliases_[name + "_scale"] = original + "_scale";
  }
}

void CTranslate2Variables::write(const std::string& path) const {
  AtomicFile file(path);
  std::string fields;
  append_number<std::uint32_t>(fields, kBinaryVersion);
  append_name(fields, "TransformerSpec");
  append_number<std::uint32_t>(fields, kSpecRevision);
  append_number<std::uint32_t>(
      fields, variables_.size() + weights_.size() * (has_integer_weights() ? 2 : 1));
  const auto write_variable = [&](const std::string& name, const Variable& variable) {
    if (variable.bytes.size() > UINT32_MAX)
      throw UserError("CTranslate2 cannot hold a tensor of over 4 GiB");
    append_name(fields, name);
    append_number<std::uint8_t>(fields, variable.shape.size());
    for (const std::int64_t extent : variable.shape) append_number<std::uint32_t>(fields, extent);
    append_number<std::uint8_t>(fields, variable.type);
    append_number<std::uint32_t>(fields, variable.bytes.size());
    file.write(fields);
    file.write(variable.bytes);
    fields.clear();
  };
  for (const auto& [name, variable] : variables_) write_variable(name, variable);
  for (const auto& [name, make] : weights_) {
    if (!has_integer_weights()) {
      write_variable(name, as_floats(make()));
      continue;
    }
    const bool wide = quantization_ == Quantization::kInt16;
    const auto [integers, scales] =
        wide ? quantized<std::int16_t>(make()) : quantized<std::int8_t>(make());
    write_variable(name, integers);
    write_variable(name + "_scale", scales);
  }
  append_number<std::uint32_t>(fields, aliases_.size());
  for (const auto& [name, original] : aliases_) {
    append_name(fields, name);
    append_name(fields, original);
  }
  file.write(fields);
  file.commit();
}

}  // namespace onmt
