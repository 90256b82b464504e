// The interface that hides the device: its memory, its queue and its operations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>

#include "onmt/backend/attention_ops.h"
#include "onmt/backend/device_info.h"
#include "onmt/backend/layer_ops.h"
#include "onmt/backend/matrix.h"
#include "onmt/backend/search_ops.h"
#include "onmt/backend/training_ops.h"
#include "onmt/base/error.h"

namespace onmt {

struct MemoryUse {
  std::size_t allocated = 0;  // the back end's own scratch included
  std::size_t peak = 0;
  std::size_t limit = std::numeric_limits<std::size_t>::max();

  std::size_t available() const { return limit > allocated ? limit - allocated : 0; }
};

// Work of the GEMMs run so far, replayed ones included, at their padded sizes.
struct GemmWork {
  double flops = 0;
  double tensor_core_flops = 0;
  std::string first_without_tensor_cores;  // its shape and the reason; empty if there was none
};

// What has come of Backend::replay so far.
struct GraphUse {
  std::uint64_t recorded = 0;
  std::uint64_t replayed = 0;    // launches of a recording after its first
  std::uint64_t unrecorded = 0;  // bodies that ran kernel by kernel
  std::string failure;           // why recording was given up; empty if it was not
};

// One device and one ordered queue of work on it. Calls may return before their work is done, and
// device memory is never readable from the host. One thread uses a back end at a time.
class Backend {
 public:
  using Fence = std::uint64_t;

  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual MemoryUse memory_use() const = 0;
  virtual GemmWork gemm_work() const = 0;
  virtual GraphUse graph_use() const { return {}; }

  // Uninitialised and 256-byte aligned; throws OutOfMemory. Queued work may still use what is
  // released.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
  // Host memory that `upload_async` can read.
  virtual void* allocate_pinned(std::size_t bytes) = 0;
  virtual void release_pinned(void* memory) noexcept = 0;

  // These two wait for the copy.
  virtual void upload(void* device, const void* host, std::size_t bytes) = 0;
  virtual void download(void* host, const void* device, std::size_t bytes) = 0;
  // `pinned` must stay unchanged until a later fence has been waited for.
  virtual void upload_async(void* device, const void* pinned, std::size_t bytes) = 0;
  virtual void zero(void* device, std::size_t bytes) = 0;
  // Copies between spans of equal size, converting the dtype.
  virtual void convert(const Span& source, const Span& target) = 0;

  // Marks the work queued so far. Waiting for a fence that is known to have passed costs nothing.
  virtual Fence fence() = 0;
  virtual void wait(Fence fence) = 0;
  void synchronize() { wait(fence()); }

  // Queues the work of `body`. A GPU may record it and, for later calls with the same key, replay
  // the recording without calling `body`, or call `body` again if recording fails. Equal keys
  // therefore promise equal operations on equal addresses. `body` may not copy or wait. Call it
  // through `replay_graph`, which makes the key.
  virtual void replay(const std::string& /*key*/, const std::function<void()>& body) { body(); }
  // What this back end's launches take from a layout's `sentences` and `longest`; usually nothing.
  virtual std::string layout_key(const SeqLayout& /*layout*/) const { return {}; }
  // Within `replay`'s body: `action` runs at this point of every replay, outside the recording.
  // It is how collectives overlap the backward pass.
  virtual void interlude(const std::function<void()>& action) { action(); }
  // Drops all recordings, as is needed once memory that they use has moved.
  virtual void forget_recordings() {}

  // Drops packed copies of weights; see GemmArgs::b_is_weight. `update` does so itself.
  virtual void weights_changed() {}

  virtual void gemm(const GemmArgs& args) = 0;
  virtual void embed(const EmbedArgs& args) = 0;
  virtual void embed_backward(const EmbedBackwardArgs& args) = 0;
  virtual void add_norm(const AddNormArgs& args) = 0;
  virtual void add_norm_backward(const AddNormBackwardArgs& args) = 0;
  virtual void activation(const ActivationArgs& args) = 0;
  virtual void activation_backward(const ActivationBackwardArgs& args) = 0;
  virtual void rotary(const RotaryArgs& args) = 0;
  virtual void pool(const PoolArgs& args) = 0;
  virtual void attention(const AttentionArgs& args) = 0;
  virtual void attention_backward(const AttentionBackwardArgs& args) = 0;
  virtual void cached_attention(const CachedAttentionArgs& args) = 0;
  virtual void output_loss(const OutputLossArgs& args) = 0;
  virtual void twin_loss(const TwinLossArgs& args) = 0;
  virtual void update(const UpdateArgs& args) = 0;
  virtual void shortlist_logits(const ShortlistLogitsArgs& /*args*/) {
    throw UserError("this back end cannot use a shortlist; give -shortlist false");
  }
  virtual void top_k(const TopKArgs& args) = 0;
  virtual void sample(const SampleArgs& args) = 0;

  // The parts from which optimisers and adapters are made. By default each throws InternalError.
  virtual void sum_squares(const SumSquaresArgs& args);
  virtual void plan_update(const PlanUpdateArgs& args);
  virtual void combine(const CombineArgs& args);
  virtual void adafactor(const AdafactorArgs& args);

  // Operations of which none touches memory that another writes. By default they run in turn. A GPU
  // takes many small ones in one launch; GEMMs must be alike for that, and evenly spaced in memory.
  virtual void gemm_each(std::span<const GemmArgs> all);
  virtual void sum_squares_each(std::span<const SumSquaresArgs> all);
  virtual void combine_each(std::span<const CombineArgs> all);
  virtual void update_each(std::span<const UpdateArgs> all);  // each with a plan
};

}  // namespace onmt
