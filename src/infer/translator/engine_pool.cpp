// One engine per GPU or core, shared by worker threads.
#include "infer/translator/engine_pool.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/backend/cpu.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

Precision requested_precision(const JobOptions& job) {
  if (job.precision == "fp16") return Precision::kFp16;
  if (job.precision == "bf16") return Precision::kBf16;
  return job.precision == "int8" ? Precision::kInt8 : Precision::kFp32;
}

bool may_overflow_fp16(const InferenceModel& model) {
  return model.trained_in_bf16 ||
         std::ranges::any_of(model.members, [](const ModelTensors& member) {
           return member.config.overflows_fp16;
         });
}

// Returns whether anybody still holds one of the tensors that lie in a mapped file.
bool drop_tensors(InferenceModel& model) {
  std::vector<std::weak_ptr<const void>> mapped;
  for (ModelTensors& member : model.members) {
    for (const auto& [name, tensor] : member.tensors) {
      if (tensor.is_mapped()) mapped.emplace_back(tensor.data);
    }
    member.tensors.clear();
  }
  return !std::ranges::all_of(mapped, [](const auto& tensor) { return tensor.expired(); });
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

void EngineSlot::trim() {
  if (arena.high_water() <= trim_at_bytes) return;
  trim_at_bytes = arena.high_water() + arena.high_water() / 8;
  arena.reserve(0);
}

EnginePool::EnginePool(InferenceModel& model, const JobOptions& job, Needs needs)
    : devices_(needs.devices ? std::move(needs.devices)
                             : std::make_shared<Devices>(job.devices, requested_precision(job))) {
  for (const ModelTensors& member : model.members) mapped_weights_.add(member.path);
  if (!job.precision.empty()) devices_->set_precision(requested_precision(job));
  if (on_gpu()) {
    if (job.precision.empty() && needs.prefers_16_bits) {
      devices_->set_precision(devices_->default_precision(may_overflow_fp16(model)));
      log::info(fmt::format("Computing in {}; see -precision", name_of(devices_->precision())));
    } else if (job.precision.empty()) {
      devices_->set_precision(Precision::kFp32);
      log::info(fmt::format("Computing in fp32; -precision {} uses Tensor Cores, and is faster.",
                            may_overflow_fp16(model) ? "bf16" : "fp16"));
    }
    places_ = devices_->local_count();
    for (int i = 0; i < places_; ++i) backends_.push_back(devices_->open(i));
  } else {
    places_ = job.devices.threads > 0 ? job.devices.threads : available_cores();
    std::vector<int> threads(places_, 1);
    if (places_ > 1) threads.push_back(places_);
    backends_ = make_cpu_backends(threads, devices_->precision());
  }
  for (const ModelTensors& member : model.members) models_.emplace_back(member.config);
  std::vector<Member> members;
  for (const std::unique_ptr<Backend>& backend : backends_) {
    if (on_gpu()) members.clear();
    for (std::size_t i = members.size(); i < models_.size(); ++i) {
      ParamViews params = ParamViews::load(*backend, models_[i].store(), model.members[i].tensors);
      members.push_back(
          {&models_[i], models_[i].weights(*backend, std::move(params),
                                           std::min(needs.positions, kMaxPositions))});
    }
    slots_.push_back(std::make_unique<EngineSlot>(*backend, members, model.codec, job.batch));
  }
  check_weights();
  if (!drop_tensors(model)) mapped_weights_ = {};
}

EngineSlot* EnginePool::free_slot(EngineChoice choice) {
  if (choice.all_cores && has_all_cores_engine()) {
    return slots_.back()->busy ? nullptr : slots_.back().get();
  }
  for (int i = 0; i < places_; ++i) {
    EngineSlot* slot = slots_[(choice.place + i) % places_].get();
    if (!slot->busy) return slot;
  }
  return nullptr;
}

void EnginePool::use(EngineChoice choice, const std::function<void(EngineSlot&)>& work) {
  hold(choice, work);
  check_weights();
}

void EnginePool::hold(EngineChoice choice, const std::function<void(EngineSlot&)>& work) {
  const auto release = [this](EngineSlot* slot) {
    const std::lock_guard lock(mutex_);
    slot->busy = false;
    slot_freed_.notify_all();
  };
  std::unique_lock lock(mutex_);
  slot_freed_.wait(lock, [&] { return free_slot(choice) != nullptr; });
  const std::unique_ptr<EngineSlot, decltype(release)> slot(free_slot(choice), release);
  slot->busy = true;
  lock.unlock();
  slot->trim();
  work(*slot);
}

}  // namespace onmt
