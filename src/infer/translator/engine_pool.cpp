// One engine per GPU or core, shared by worker threads.
#include "infer/translator/engine_pool.h"

#include <algorithm>

#include "onmt/backend/cpu.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

// Enough for several full batches, since a part ends with a batch that is running empty.
constexpr int kLinesPerCore = 512;
constexpr int kLinesPerGpu = 8192;
// With fewer lines per core, the cores do better working on the same ones.
constexpr int kFewestLinesPerCore = 2;

Precision requested_precision(const JobOptions& job) {
  if (job.precision == "fp16") return Precision::kFp16;
  if (job.precision == "bf16") return Precision::kBf16;
  return job.precision == "int8" ? Precision::kInt8 : Precision::kFp32;
}

std::size_t text_bytes(const Part& part) {
  std::size_t bytes = 0;
  for (const std::string& line : part.sources) bytes += line.size();
  for (const std::string& line : part.targets) bytes += line.size();
  return bytes;
}

}  // namespace

int input_limit(const InferenceModel& model, const JobOptions& job, int fallback) {
  int limit = job.max_input_length > 0 ? job.max_input_length : fallback;
  for (const ModelTensors& member : model.members) {
    if (member.config.learned_positions > 0) {
      limit = std::min(limit, member.config.learned_positions);
    }
  }
  return limit;
}

struct EnginePool::EngineSlot {
  EngineSlot(Backend& backend, const std::vector<Member>& members, const TextCodec& codec,
             BatchLimit limit)
      : arena(backend), engine(backend, arena, members, codec, limit) {}

  Arena arena;
  Engine engine;
  bool busy = false;
  std::size_t largest_part = 0;
};

EnginePool::EnginePool(InferenceModel& model, const JobOptions& job, int positions)
    : devices_(job.devices, requested_precision(job)) {
  if (devices_.on_gpu()) {
    if (job.precision.empty()) log::info("Computing in fp32; -precision fp16 uses Tensor Cores.");
    parallel_slots_ = devices_.local_count();
    for (int i = 0; i < parallel_slots_; ++i) backends_.push_back(devices_.open(i));
  } else {
    parallel_slots_ = job.devices.threads > 0 ? job.devices.threads : available_cores();
    std::vector<int> threads(parallel_slots_, 1);
    if (parallel_slots_ > 1) threads.push_back(parallel_slots_);
    backends_ = make_cpu_backends(threads, devices_.precision());
  }
  for (const ModelTensors& member : model.members) models_.emplace_back(member.config);
  std::vector<Member> members;
  for (const std::unique_ptr<Backend>& backend : backends_) {
    if (devices_.on_gpu()) members.clear();
    for (std::size_t i = members.size(); i < models_.size(); ++i) {
      ParamViews params = ParamViews::load(*backend, models_[i].store(), model.members[i].tensors);
      members.push_back({&models_[i], models_[i].weights(*backend, std::move(params),
                                                         std::min(positions, kMaxPositions))});
    }
    slots_.push_back(std::make_unique<EngineSlot>(*backend, members, model.codec, job.batch));
  }
  for (ModelTensors& member : model.members) member.tensors.clear();
}

EnginePool::~EnginePool() = default;

BlockShape EnginePool::block_shape() const {
  if (devices_.on_gpu()) return {parallel_slots_, kLinesPerGpu, 1};
  return {parallel_slots_, kLinesPerCore, kFewestLinesPerCore};
}

EnginePool::EngineSlot* EnginePool::free_slot(const Part& part) {
  if (part.alone && std::ssize(slots_) > parallel_slots_) {
    return slots_.back()->busy ? nullptr : slots_.back().get();
  }
  for (int i = 0; i < parallel_slots_; ++i) {
    EngineSlot* slot = slots_[(part.place + i) % parallel_slots_].get();
    if (!slot->busy) return slot;
  }
  return nullptr;
}

void EnginePool::use(const Part& part, const std::function<void(Engine&)>& work) {
  const auto release = [this](EngineSlot* slot) {
    const std::lock_guard lock(mutex_);
    slot->busy = false;
    slot_freed_.notify_all();
  };
  std::unique_lock lock(mutex_);
  slot_freed_.wait(lock, [&] { return free_slot(part) != nullptr; });
  const std::unique_ptr<EngineSlot, decltype(release)> slot(free_slot(part), release);
  slot->busy = true;
  lock.unlock();
  // An arena keeps the slabs that it outgrows, which would add up as a pipe's parts get larger.
  if (const std::size_t bytes = text_bytes(part); bytes > slot->largest_part) {
    slot->largest_part = bytes + bytes / 8;
    slot->arena.reserve(0);
  }
  work(slot->engine);
}

}  // namespace onmt
