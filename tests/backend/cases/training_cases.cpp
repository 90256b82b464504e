#include <cmath>
#include <limits>

#include "backend/cases/case_list.h"

namespace onmt::cases {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

struct LossSpec {
  const char* name;
  int rows, cols, classes;
  Size size = Size::kSmall;
  float smoothing = 0.1F;
  bool bias = true;
  float spread = 4;  // of the logits, roughly
  bool scoring = false;
  bool frozen = false;
  bool overflow = false;
  bool strided = false;
};

void run_output_loss(Bench& bench, const LossSpec& spec) {
  bench.use_strided_views(spec.strided);
  const int tokens = spec.rows - 2;
  std::vector<std::int32_t> targets(spec.rows, -1);
  for (int r = 0; r < tokens; ++r) targets[r] = r % 7 == 5 ? -1 : bench.below(spec.classes);
  targets[0] = spec.classes - 1;
  const Shape hidden{spec.rows, spec.cols};
  const Shape weight = Shape{round_up(spec.classes, kPadMultiple), spec.cols}.live(spec.classes);
  const auto spoil = [overflow = spec.overflow](int row, int col, float value) {
    return overflow && row == 1 && col == 0 ? kInfinity : value;
  };
  OutputLossArgs args{.hidden = bench.matrix({.name = "hidden", .shape = hidden, .value = spoil}),
                      .weight = bench.input("weight", weight,
                                            spec.spread / std::sqrt(static_cast<float>(spec.cols))),
                      .classes = spec.classes,
                      .targets = bench.array("targets", targets),
                      .smoothing = spec.smoothing};
  if (spec.bias) args.bias = bench.input("bias", {1, spec.classes});
  if (!spec.scoring || spec.overflow) {
    args.totals = bench.array("totals", std::vector<LossTotals>{{3, 2, 1, 4}}, "d", Role::kUpdated);
  }
  if (spec.scoring && !spec.overflow) args.log_probs = bench.float_output("log_probs", spec.rows);
  if (!spec.scoring) {
    args.step = bench.array("step", std::vector<StepInputs>{{.loss_weight = 1.0F / 48}});
    args.state = bench.array("state", std::vector<OptimizerState>{{.loss_scale = 128}});
    args.d_hidden = bench.output("d_hidden", hidden.live(tokens));
  }
  if (!spec.scoring && !spec.frozen) {
    args.d_weight = bench.parameter_gradient("d_weight", weight);
    if (spec.bias) args.d_bias = bench.parameter_gradient("d_bias", {1, spec.classes});
  }
  bench.backend().output_loss(args);
}

struct TwinSpec {
  const char* name;
  int rows, classes;
  Size size = Size::kSmall;
  float smoothing = 0.1F;
  float alpha = 5;
  bool strided = false;
};

void run_twin_loss(Bench& bench, const TwinSpec& spec) {
  bench.use_strided_views(spec.strided);
  std::vector<std::int32_t> targets(spec.rows);
  for (int r = 0; r < spec.rows; ++r) targets[r] = r % 7 == 5 ? -1 : bench.below(spec.classes);
  targets[0] = spec.classes - 1;
  const auto logits = [&](const char* name) {
    return bench.matrix({name, {spec.rows, spec.classes}, Role::kUpdated, false, 4});
  };
  bench.backend().twin_loss(
      {logits("first"), logits("second"), spec.classes, bench.array("targets", targets),
       spec.smoothing, spec.alpha,
       bench.array("totals", std::vector<LossTotals>{{3, 2, 1, 4}}, "d", Role::kUpdated),
       bench.array("step", std::vector<StepInputs>{{.loss_weight = 1.0F / 48}}),
       bench.array("state", std::vector<OptimizerState>{{.loss_scale = 128}})});
}

struct UpdateSpec {
  const char* name;
  int count;
  Size size = Size::kSmall;
  bool adam = true;
  float weight_decay = 0;
  float max_norm = 0;
  float average_weight = -1;  // negative: no average
  std::uint32_t scale_window = 0;
  float fault = 0;  // replaces the last gradient of the first step
  int steps = 1;
  OptimizerState state;
};

void run_update(Bench& bench, const UpdateSpec& spec) {
  bench.expect_fp32_arithmetic();
  const auto buffer = [&](Tensor tensor) {
    tensor.shape = {1, spec.count};
    tensor.role = Role::kUpdated;
    const Matrix matrix = bench.matrix(tensor);
    return Span{matrix.data, matrix.dtype, matrix.elements()};
  };
  const StepInputs step{.learning_rate = 0.3F,
                        .average_weight = std::fmax(spec.average_weight, 0.F)};
  UpdateArgs args{.master = buffer({.name = "master", .fp32 = true}),
                  .beta1 = 0.9F,
                  .beta2 = 0.98F,
                  .epsilon = 1e-3F,
                  .weight_decay = spec.weight_decay,
                  .max_norm = spec.max_norm,
                  .scale_window = spec.scale_window,
                  .step = bench.array("step", std::vector{step}),
                  .state = bench.array("state", std::vector{spec.state}, "ffiiii", Role::kUpdated)};
  if (spec.adam) {
    const auto square = [](int, int, float value) { return value * value; };
    args.first_moment = buffer({.name = "first_moment", .fp32 = true, .spread = 0.1F});
    args.second_moment = buffer({.name = "second_moment", .fp32 = true, .value = square});
  }
  if (spec.average_weight >= 0) args.average = buffer({.name = "average", .fp32 = true});
  if (bench.backend().info().dtype != DType::kF32) args.compute = buffer({.name = "compute"});
  for (int turn = 0; turn < spec.steps; ++turn) {
    const auto spoil = [&](int, int col, float value) {
      return turn == 0 && spec.fault != 0 && col == spec.count - 1 ? spec.fault : value;
    };
    args.gradient =
        buffer({.name = "gradient", .fp32 = true, .spread = spec.state.loss_scale, .value = spoil});
    bench.backend().update(args);
  }
}

}  // namespace

// clang-format off
CaseList output_loss_cases() {
  return cases_of<LossSpec>(run_output_loss, {
      {.name = "two_classes", .rows = 16, .cols = 8, .classes = 2, .smoothing = 0, .bias = false},
      {.name = "padded", .rows = 24, .cols = 30, .classes = 13},
      {.name = "strided", .rows = 8, .cols = 16, .classes = 64, .strided = true},
      {.name = "frozen", .rows = 8, .cols = 16, .classes = 37, .frozen = true},
      {.name = "scoring", .rows = 16, .cols = 20, .classes = 101, .smoothing = 0, .scoring = true},
      {.name = "overflow", .rows = 8, .cols = 8, .classes = 11, .scoring = true, .overflow = true},
      {.name = "many_classes", .rows = 8, .cols = 16, .classes = 7737, .size = Size::kMedium},
      {.name = "many_rows", .rows = 600, .cols = 16, .classes = 50, .size = Size::kMedium},
      {.name = "several_chunks", .rows = 1032, .cols = 8, .classes = 4099, .size = Size::kLarge},
  });
}

CaseList twin_loss_cases() {
  return cases_of<TwinSpec>(run_twin_loss, {
      {.name = "two_classes", .rows = 16, .classes = 2, .smoothing = 0},
      {.name = "padded", .rows = 24, .classes = 13, .alpha = 0.7F},
      {.name = "strided", .rows = 8, .classes = 300, .strided = true},
      {.name = "many_classes", .rows = 8, .classes = 7737, .size = Size::kMedium},
      {.name = "many_rows", .rows = 600, .classes = 50, .size = Size::kMedium},
  });
}

CaseList update_cases() {
  return cases_of<UpdateSpec>(run_update, {
      {.name = "sgd", .count = 8, .adam = false},
      {.name = "sgd_clipped_decayed", .count = 200, .adam = false, .weight_decay = 0.1F, .max_norm = 2},
      {.name = "adam", .count = 200, .steps = 3},
      {.name = "adam_late", .count = 72, .weight_decay = 0.1F, .max_norm = 100, .state = {.applied_updates = 5000}},
      {.name = "average", .count = 72, .max_norm = 1, .average_weight = 0.25F, .steps = 2},
      {.name = "average_left_alone", .count = 72, .average_weight = 0},
      {.name = "scale_grows", .count = 72, .scale_window = 3, .steps = 3, .state = {.loss_scale = 1024, .clean_streak = 1, .skipped_streak = 2}},
      {.name = "scale_at_its_top", .count = 72, .scale_window = 1, .state = {.loss_scale = kMaxLossScale}},
      {.name = "overflow", .count = 200, .max_norm = 1, .average_weight = 0.5F, .scale_window = 9, .fault = kInfinity, .state = {.loss_scale = 1024, .applied_updates = 7, .clean_streak = 5}},
      {.name = "nan_at_lowest_scale", .count = 72, .scale_window = 9, .fault = kNan},
      {.name = "nan_at_fixed_scale", .count = 72, .fault = kNan, .state = {.loss_scale = 8}},
      {.name = "recovery", .count = 72, .scale_window = 9, .fault = -kInfinity, .steps = 2, .state = {.loss_scale = 64}},
      {.name = "several_blocks", .count = 20008, .size = Size::kMedium, .max_norm = 5, .average_weight = 0.1F},
      {.name = "large", .count = 300008, .size = Size::kLarge, .max_norm = 5},
  });
}
// clang-format on

}  // namespace onmt::cases
