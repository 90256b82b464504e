// The output layer with a loss: where the backward pass begins.
#include <algorithm>
#include <array>
#include <vector>

#include "nn/gradient_slots.h"
#include "onmt/nn/ops.h"

namespace onmt {

void output_loss(const Pass& pass, const Linear& generator, const Var& hidden,
                 OutputLossArgs args) {
  args.hidden = hidden.matrix();
  args.weight = pass[generator.weight];
  args.bias = pass[generator.bias];
  if (pass.tape != nullptr) {
    args.step = pass.step;
    args.d_hidden = gradient_in(pass, hidden.gradient, args.hidden);
    args.d_weight = pass.tape->gradient_of(generator.weight);
    args.d_bias = pass.tape->gradient_of(generator.bias);
  }
  pass.backend.output_loss(args);
}

void logit_loss(const Pass& pass, const Linear& generator, std::span<const Var> hidden,
                const ChunkLoss& loss) {
  const DeviceInfo& device = pass.backend.info();
  const int classes = pass[generator.weight].rows;
  const auto count = static_cast<int>(hidden.size());
  const int chunk_rows =
      std::min({hidden.front().matrix().rows, device.efficient_rows(),
                round_up(device.logit_chunk_rows(classes) / count, kPadMultiple)});
  const Tensor room = pass.tensor(count * chunk_rows, classes);
  std::vector<LogitView> views;
  for (const Var& view : hidden) {
    views.push_back({view.matrix(), gradient_in(pass, view.gradient, view.matrix())});
  }
  LogitChunkArgs args{.views = views,
                      .weight = pass[generator.weight],
                      .bias = pass[generator.bias],
                      .d_weight = pass.tape->gradient_of(generator.weight),
                      .d_bias = pass.tape->gradient_of(generator.bias),
                      .room = room.matrix};
  // The bias's gradient comes with a GEMM, so a frozen weight gets a narrow one that is not used.
  Tensor unused;
  if (args.d_bias && !args.d_weight) {
    unused = pass.arena.tensor(classes, kPadMultiple, DType::kF32);
    args.d_weight = unused.matrix;
  }
  for_logit_chunks(pass.backend, args, loss);
}

void twin_loss(const Pass& pass, const Linear& generator, const Var& first, const Var& second,
               TwinLossArgs args) {
  args.step = pass.step;
  const std::int32_t* targets = args.targets;
  logit_loss(pass, generator, std::array{first, second},
             [&](int row, std::span<const Matrix> logits) {
               args.first = logits[0];
               args.second = logits[1];
               args.targets = targets + row;
               pass.backend.twin_loss(args);
             });
}

}  // namespace onmt
