// Parameters on a device, and their conversion to and from files' tensors.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "onmt/backend/backend.h"
#include "onmt/base/host_tensor.h"
#include "onmt/nn/param_store.h"

namespace onmt {

// Where each parameter's values (or gradients) are on one device. Copies share the memory.
class ParamViews {
 public:
  ParamViews() = default;
  // Views of a flat buffer, which the caller keeps. Parameters beyond its end are absent.
  ParamViews(const ParamStore& store, const Span& buffer);
  // The same where the trainable parameters and the frozen ones each have a buffer of their own.
  ParamViews(const ParamStore& store, const Span& trainable, const Span& frozen);
  // Weights for inference, in the back end's dtype. On the CPU, fp32 tensors that need no padding
  // are used where they lie, in a mapped file say, and any CPU back end may read the result.
  static ParamViews load(Backend& backend, const ParamStore& store, const TensorMap& tensors);

  Matrix operator[](Param param) const { return param ? views_[param.index] : Matrix{}; }
  // Null if `weight` has none.
  const Adapter* adapter(Param weight) const;

 private:
  std::map<int, Adapter> adapters_;
  std::vector<Matrix> views_;
  std::vector<std::shared_ptr<const void>> owners_;
};

// Everything that a forward pass reads, on one device. Copies share the memory.
struct Weights {
  ParamViews params;
  Matrix position_table;  // absent without absolute positions
  const float* alibi_slopes = nullptr;
  std::vector<std::shared_ptr<const void>> owners;  // of everything but `params`
  const std::int32_t* encoder_buckets = nullptr;    // see PositionBias::buckets
  const std::int32_t* decoder_buckets = nullptr;
};

// Throws UserError unless `tensors` has each of the store's tensors, at its logical shape.
void check_tensors(const ParamStore& store, const TensorMap& tensors);

// Between files' logical tensors and flat padded buffers on the host. `size` is the store's
// size() or its trainable_size(); padding becomes zero.
std::vector<float> pack_tensors(const ParamStore& store, const TensorMap& tensors,
                                std::size_t size);
TensorMap unpack_tensors(const ParamStore& store, const std::vector<float>& flat);

// The same for one tensor, a few million values at a time, so that the host never holds a copy of
// it. `offset` is where the padded values lie in the flat buffer. A mapped tensor's pages are
// released once they have been read.
void pack_in_pieces(const TensorSpec& spec, const HostTensor& tensor,
                    const std::function<void(std::size_t offset, std::span<const float>)>& write);
// `take` gets the logical values, in order.
void unpack_in_pieces(const TensorSpec& spec,
                      const std::function<void(std::size_t offset, std::span<float>)>& read,
                      const std::function<void(std::vector<float>)>& take);

}  // namespace onmt
