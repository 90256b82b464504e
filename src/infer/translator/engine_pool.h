// One engine per GPU or core, shared by worker threads.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "infer/jobs/line_blocks.h"
#include "onmt/infer/jobs.h"

namespace onmt {

// The tokens that a line may have: -max_input_length or else `fallback`, and never more than a
// model has learned positions for.
int input_limit(const InferenceModel& model, const JobOptions& job, int fallback);
inline constexpr int kDefaultScoringLimit = 1024;

// A job's engines: one per GPU, or one per core. Cores share the weights and never wait for each
// other. One more engine uses all cores together, for input too short to be shared out.
class EnginePool {
 public:
  // Takes the tensors from `model`, whose codec must outlive the pool. Sentences may have up to
  // `positions` tokens.
  EnginePool(InferenceModel& model, const JobOptions& job, int positions);
  ~EnginePool();

  BlockShape block_shape() const;
  // A GPU has two, so that one prepares text while the other keeps the card busy.
  int workers() const { return devices_.on_gpu() ? 2 * parallel_slots_ : parallel_slots_; }

  // Calls `work` with an engine that suits `part`, once one is free.
  void use(const Part& part, const std::function<void(Engine&)>& work);

 private:
  struct EngineSlot;

  EngineSlot* free_slot(const Part& part);

  Devices devices_;
  std::vector<Transformer> models_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::vector<std::unique_ptr<EngineSlot>> slots_;
  int parallel_slots_ = 0;
  std::mutex mutex_;
  std::condition_variable slot_freed_;
};

}  // namespace onmt
