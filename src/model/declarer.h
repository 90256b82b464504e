// Declares the parameters and dropout sites of a model's layers.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "onmt/model/spec.h"
#include "onmt/nn/ops.h"

namespace onmt {

// One of the projections that a Linear stacks: tensors `module`.weight and `module`.bias.
struct Projection {
  std::string module;
  Axis out;
};

class Declarer {
 public:
  Declarer(const ModelSpec& spec, ParamStore& store) : spec_(spec), store_(store) {}

  const ModelSpec& spec() const { return spec_; }
  Axis width() const { return Axis::of(spec_.width); }
  Axis query_heads() const { return Axis::of(spec_.attention.head_size, spec_.attention.heads); }
  Axis key_heads() const { return Axis::of(spec_.attention.head_size, spec_.attention.key_heads); }

  // Applies to what is declared from now on.
  void set_trainable(bool trainable) { trainable_ = trainable; }

  Param tensor(std::string name, ParamRole role, Axis rows, Axis cols);
  Linear linear(const std::vector<Projection>& parts, Axis in, bool with_bias);
  Norm norm(const std::string& module);
  // A number for the dropout at `name`, unlike any other site's.
  std::uint32_t site(const std::string& name);

 private:
  const ModelSpec& spec_;
  ParamStore& store_;
  std::set<std::uint32_t> sites_;
  bool trainable_ = true;
};

}  // namespace onmt
