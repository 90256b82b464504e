// Cases for the losses and the optimisers.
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
  bool in_parts = false;  // as two ranks would: their squares, one plan, and an update each
  bool is_direction = false;
};

void update_in_parts(Bench& bench, UpdateArgs args) {
  const std::size_t half = args.master.size / 16 * 8;
  double* squares = bench.array("squares", std::vector<double>(2), "d", Role::kScratch);
  UpdatePlan* plan = bench.array("plan", std::vector<UpdatePlan>(1), "fffii", Role::kUpdated);
  const auto part = [&](const Span& span, int index) {
    return span ? span.part(index * half, index == 0 ? half : span.size - half) : span;
  };
  for (const int i : {0, 1}) {
    bench.backend().sum_squares({part(args.gradient, i), args.state, squares + i});
  }
  PlanUpdateArgs planning = PlanUpdateArgs::of(args, squares, plan);
  planning.count = 2;
  bench.backend().plan_update(planning);
  args.plan = plan;
  args.keep_gradient = true;
  std::vector<UpdateArgs> parts(2, args);
  for (const int i : {0, 1}) {
    UpdateArgs& own = parts[i];
    for (Span* span : {&own.master, &own.gradient, &own.first_moment, &own.second_moment,
                       &own.average, &own.compute}) {
      *span = part(*span, i);
    }
  }
  bench.backend().update_each(parts);
}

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
    args.is_direction = spec.is_direction;
    spec.in_parts ? update_in_parts(bench, args) : bench.backend().update(args);
  }
}

const UpdatePlan* plan_of(Bench& bench, std::uint32_t updates, bool skip) {
  const UpdatePlan plan{.gradient_factor = 0.25F, .updates = updates};
  return bench.array("plan", std::vector{skip ? UpdatePlan{.skip = 1} : plan});
}

struct CombineSpec {
  const char* name;
  int rows, cols;
  Size size = Size::kSmall;
  bool with_b = true;  // which is then also the result
  bool fp32_a = false;
  float dropout = 0;
  bool planned = false;
  bool skip = false;
  bool normalised = false;
  bool strided = false;
};

void run_combine(Bench& bench, const CombineSpec& spec) {
  bench.use_strided_views(spec.strided);
  const Shape shape{spec.rows, spec.cols};
  CombineArgs args{.a = bench.matrix({.name = "a", .shape = shape, .fp32 = spec.fp32_a}),
                   .a_weight = -1.5F,
                   .b_weight = 0.75F,
                   .dropout = bench.dropout(spec.dropout, spec.rows)};
  if (spec.with_b) args.b = bench.matrix({"b", shape, Role::kUpdated});
  args.out = spec.with_b ? args.b : bench.output("out", shape);
  if (spec.planned) args.plan = plan_of(bench, 1, spec.skip);
  if (spec.normalised) {
    double* squares = bench.array("squares", std::vector<double>(1), "d", Role::kUpdated);
    bench.backend().sum_squares({{args.a.data, DType::kF32, args.a.elements()}, nullptr, squares});
    args.squares = squares;
  }
  bench.backend().combine(args);
}

// Normalises more matrices than one launch takes. The fourth has `rows` rows.
void run_several_combines(Bench& bench, int rows) {
  constexpr int kCount = 70;
  double* squares = bench.array("squares", std::vector<double>(kCount), "d", Role::kUpdated);
  std::vector<SumSquaresArgs> sums;
  std::vector<CombineArgs> combines;
  for (int i = 0; i < kCount; ++i) {
    const Shape shape = i == 3 ? Shape{rows, 64} : Shape{8, 8 + 8 * (i % 3)};
    const Matrix in = bench.matrix({.name = "a", .shape = shape, .fp32 = true});
    sums.push_back({{in.data, DType::kF32, in.elements()}, nullptr, squares + i});
    combines.push_back(
        {.a = in, .a_weight = 9, .out = bench.output("out", shape), .squares = squares + i});
  }
  bench.backend().sum_squares_each(sums);
  bench.backend().combine_each(combines);
}

struct AdafactorSpec {
  const char* name;
  int rows, cols;
  Size size = Size::kSmall;
  std::uint32_t updates = 1;
  float history = 1;  // the size of the statistics so far; a small one brings on the clipping
  float spread = 4;
  bool skip = false;
};

void run_adafactor(Bench& bench, const AdafactorSpec& spec) {
  bench.expect_fp32_arithmetic();
  const auto statistics = [&](const char* name, int count) {
    const auto square = [&](int, int, float value) { return spec.history * value * value; };
    return bench.matrix({name, {1, count}, Role::kUpdated, true, 1, square}).row<float>(0);
  };
  const Shape shape{spec.rows == 1 ? 1 : round_up(spec.rows, kPadMultiple), spec.cols};
  // As in an embedding, some rows have no gradient.
  const auto sparse = [](int row, int, float value) { return row % 5 == 3 ? 0 : value; };
  bench.backend().adafactor(
      {bench.matrix({"gradient", shape.live(spec.rows), Role::kUpdated, true, spec.spread, sparse}),
       spec.rows, spec.cols, statistics("rows", spec.rows), statistics("columns", spec.cols),
       plan_of(bench, spec.updates, spec.skip)});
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
      {.name = "in_parts", .count = 200, .max_norm = 1, .average_weight = 0.25F, .steps = 2, .state = {.loss_scale = 8}, .in_parts = true},
      {.name = "direction", .count = 72, .adam = false, .weight_decay = 0.1F, .max_norm = 1, .in_parts = true, .is_direction = true},
      {.name = "in_parts_overflow", .count = 72, .scale_window = 9, .fault = kInfinity, .state = {.loss_scale = 64}, .in_parts = true},
      {.name = "several_blocks", .count = 20008, .size = Size::kMedium, .max_norm = 5, .average_weight = 0.1F},
      {.name = "large", .count = 300008, .size = Size::kLarge, .max_norm = 5},
  });
}

CaseList combine_cases() {
  CaseList list = cases_of<CombineSpec>(run_combine, {
      {.name = "sum", .rows = 8, .cols = 21},
      {.name = "dropout_strided", .rows = 16, .cols = 70, .dropout = 0.3F, .strided = true},
      {.name = "gradient", .rows = 8, .cols = 8, .fp32_a = true, .planned = true},
      {.name = "skipped", .rows = 8, .cols = 8, .planned = true, .skip = true},
      {.name = "normalised", .rows = 24, .cols = 30, .with_b = false, .fp32_a = true, .normalised = true},
      {.name = "many_rows", .rows = 600, .cols = 100, .size = Size::kMedium, .with_b = false},
  });
  list.push_back({"several", Size::kSmall, [](Bench& bench) { run_several_combines(bench, 40); }});
  list.push_back({"several_and_a_large_one", Size::kLarge, [](Bench& bench) { run_several_combines(bench, 4104); }});
  return list;
}

CaseList adafactor_cases() {
  return cases_of<AdafactorSpec>(run_adafactor, {
      {.name = "first_update", .rows = 13, .cols = 21},
      {.name = "late", .rows = 70, .cols = 9, .updates = 500},
      {.name = "clipped", .rows = 16, .cols = 16, .updates = 500, .history = 1e-3F},
      {.name = "vector", .rows = 1, .cols = 300, .updates = 3},
      {.name = "no_gradient", .rows = 8, .cols = 8, .history = 0, .spread = 0},
      {.name = "tiny_gradient", .rows = 8, .cols = 8, .spread = 1e-12F},
      {.name = "skipped", .rows = 8, .cols = 8, .skip = true},
      {.name = "several_blocks", .rows = 300, .cols = 270, .size = Size::kMedium, .updates = 2},
      {.name = "many_slabs", .rows = 9000, .cols = 16, .size = Size::kLarge, .updates = 2},
  });
}
// clang-format on

}  // namespace onmt::cases
