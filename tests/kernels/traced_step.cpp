#include "kernels/traced_step.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numbers>

#include "onmt/backend/buffer.h"
#include "onmt/backend/planning.h"
#include "onmt/base/random.h"
#include "onmt/model/transformer.h"

namespace onmt::budget {
namespace {

constexpr int kLongestSentence = 250;

// Large blocks from calloc cost nothing until they are touched.
class HostMemory final : public MeteredBackend {
 public:
  explicit HostMemory(Backend& idle) : MeteredBackend(idle, {}) {}

  void* allocate(std::size_t bytes) override { return std::calloc(bytes, 1); }
  void release(void* memory) noexcept override { std::free(memory); }
  void download(void* host, const void* device, std::size_t bytes) override {
    std::memcpy(host, device, bytes);
  }
};

double log_normal(Random& random, double median, double deviation) {
  const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
  return median * std::exp(deviation * radius * std::cos(2 * std::numbers::pi * random.uniform()));
}

// The ids follow Zipf's law.
std::vector<std::int32_t> draw_sentence(Random& random, double length, int words) {
  std::vector<std::int32_t> ids(std::clamp(static_cast<int>(length), 1, kLongestSentence));
  for (std::int32_t& id : ids) id = static_cast<std::int32_t>(std::pow(words, random.uniform()));
  return ids;
}

}  // namespace

BatchTokens trace_step(const ModelConfig& config, int target_tokens,
                       const MeteredBackend::Visitor& visitor) {
  // Lengths like those of WMT's subwords: median 25, mean 29, and a long tail.
  Random random(1, "traced step", target_tokens);
  SeqPacker source;
  SeqPacker target;
  for (;;) {
    const double length = log_normal(random, 25, 0.55);
    const auto ids = draw_sentence(random, log_normal(random, length, 0.15), config.tgt_vocab_size);
    if (target.tokens() + std::ssize(ids) >= target_tokens) break;
    source.add(draw_sentence(random, length, config.src_vocab_size));
    target.add_target(0, ids, 0);
  }
  const DeviceInfo gpu{.is_gpu = true, .dtype = DType::kF16};
  std::vector<std::int32_t> words;
  source.write(words, gpu.rows_for(source.tokens()));
  target.write(words, gpu.rows_for(target.tokens()));

  const auto idle = make_planning_backend(gpu);
  HostMemory memory(*idle);
  MeteredBackend backend(memory, visitor);
  const Transformer model(config);
  std::vector<Buffer> buffers;
  const auto flat = [&](DType dtype) {
    const std::size_t size = model.store().size();
    buffers.push_back(Buffer::on_device(backend, size * size_of(dtype)));
    return Span{buffers.back().data(), dtype, size};
  };
  const StepInputs step{.average_weight = 0.5F};
  OptimizerState state;
  const UpdateArgs update{.master = flat(DType::kF32),
                          .gradient = flat(DType::kF32),
                          .first_moment = flat(DType::kF32),
                          .second_moment = flat(DType::kF32),
                          .average = flat(DType::kF32),
                          .compute = flat(DType::kF16),
                          .step = &step,
                          .state = &state};
  const Weights weights =
      model.weights(backend, {model.store(), update.compute}, kLongestSentence + 1);
  const ParamViews gradients(model.store(), update.gradient);
  Arena arena(backend);
  Tape tape(model.store(), gradients);
  const Pass pass{backend, arena, weights, &tape, {.residual = 0.1F}, &step};
  model.loss(pass, source.view(words.data()), target.view(words.data()), {.state = &state});
  tape.backward();
  backend.update(update);
  return {source.tokens(), target.tokens()};
}

}  // namespace onmt::budget
