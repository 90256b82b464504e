#include "infer/engine_pool.h"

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

struct EnginePool::Lane {
  Lane(Backend& backend, const std::vector<Member>& members, const TextCodec& codec,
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
    parallel_lanes_ = devices_.local_count();
    for (int i = 0; i < parallel_lanes_; ++i) backends_.push_back(devices_.open(i));
  } else {
    parallel_lanes_ = job.devices.threads > 0 ? job.devices.threads : available_cores();
    std::vector<int> threads(parallel_lanes_, 1);
    if (parallel_lanes_ > 1) threads.push_back(parallel_lanes_);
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
    lanes_.push_back(std::make_unique<Lane>(*backend, members, model.codec, job.batch));
  }
  for (ModelTensors& member : model.members) member.tensors.clear();
}

EnginePool::~EnginePool() = default;

BlockShape EnginePool::block_shape() const {
  if (devices_.on_gpu()) return {parallel_lanes_, kLinesPerGpu, 1};
  return {parallel_lanes_, kLinesPerCore, kFewestLinesPerCore};
}

EnginePool::Lane* EnginePool::free_lane(const Part& part) {
  if (part.alone && std::ssize(lanes_) > parallel_lanes_) {
    return lanes_.back()->busy ? nullptr : lanes_.back().get();
  }
  for (int i = 0; i < parallel_lanes_; ++i) {
    Lane* lane = lanes_[(part.place + i) % parallel_lanes_].get();
    if (!lane->busy) return lane;
  }
  return nullptr;
}

void EnginePool::use(const Part& part, const std::function<void(Engine&)>& work) {
  const auto release = [this](Lane* lane) {
    const std::lock_guard lock(mutex_);
    lane->busy = false;
    lane_freed_.notify_all();
  };
  std::unique_lock lock(mutex_);
  lane_freed_.wait(lock, [&] { return free_lane(part) != nullptr; });
  const std::unique_ptr<Lane, decltype(release)> lane(free_lane(part), release);
  lane->busy = true;
  lock.unlock();
  // An arena keeps the slabs that it outgrows, which would add up as a pipe's parts get larger.
  if (const std::size_t bytes = text_bytes(part); bytes > lane->largest_part) {
    lane->largest_part = bytes + bytes / 8;
    lane->arena.reserve(0);
  }
  work(lane->engine);
}

}  // namespace onmt
