// One engine per GPU or core, shared by worker threads.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "onmt/checkpoint/model_files.h"
#include "onmt/infer/translator.h"

namespace onmt {

// The tokens that a line may have: -max_input_length or else `fallback`, and never more than a
// model has learned positions for.
int input_limit(const InferenceModel& model, const JobOptions& job, int fallback);
inline constexpr int kDefaultScoringLimit = 1024;

// With fewer lines per core, the cores do better working on the same ones.
inline constexpr int kFewestLinesPerCore = 2;

struct EngineSlot {
  EngineSlot(Backend& backend, const std::vector<Member>& members, const TextCodec& codec,
             BatchLimit limit)
      : arena(backend), engine(backend, arena, members, codec, limit) {}

  // An arena keeps the slabs that it outgrows, which would add up as passes get larger. This frees
  // them once they have; call it between two calls of the engine.
  void trim();

  Arena arena;
  Engine engine;
  bool busy = false;
  std::size_t trim_at_bytes = std::size_t{32} << 20;
};

// Cores share the weights and never wait for each other. One more engine uses all cores together,
// for input too short to be shared out.
class EnginePool {
 public:
  struct Needs {
    int positions = 0;                 // the most tokens of a sentence
    bool prefers_16_bits = false;      // on a GPU, unless -precision is given
    std::shared_ptr<Devices> devices;  // opened from the job's options if null
  };

  // Takes the tensors from `model`, whose codec must outlive the pool.
  EnginePool(InferenceModel& model, const JobOptions& job, Needs needs);

  bool on_gpu() const { return devices_->on_gpu(); }
  // The engines that can work side by side.
  int places() const { return places_; }
  bool has_all_cores_engine() const { return std::ssize(slots_) > places_; }

  // Calls `work` with an engine that suits `choice`, once one is free. Then checks the weights.
  void use(EngineChoice choice, const std::function<void(EngineSlot&)>& work);
  // As `use`, for work that hands out results as it goes and so checks the weights itself.
  void hold(EngineChoice choice, const std::function<void(EngineSlot&)>& work);
  // Throws RunError if a file whose weights the engines read in place has been overwritten.
  void check_weights() const { mapped_weights_.check(); }

 private:
  EngineSlot* free_slot(EngineChoice choice);

  std::shared_ptr<Devices> devices_;
  OverwriteWatch mapped_weights_;
  std::vector<Transformer> models_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::vector<std::unique_ptr<EngineSlot>> slots_;
  int places_ = 0;
  std::mutex mutex_;
  std::condition_variable slot_freed_;
};

}  // namespace onmt
