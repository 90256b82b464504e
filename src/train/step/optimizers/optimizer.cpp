// The list of optimisers, and the two that Backend::update is on its own: SGD and Adam.
#include "train/step/optimizers/optimizer.h"

#include <algorithm>

namespace onmt::optim {

// The optimisers that have a file of their own, which defines make_NAME and declare_NAME. Each has
// a sentence for the help of -optim.
#define ONMT_OPTIMIZERS(ADD)                                      \
  ADD(adafactor, " adafactor needs almost no memory of its own.") \
  ADD(muon, " muon orthogonalises the updates of the layers' matrices.")

#define ONMT_DECLARE_OPTIMIZER(name, help)                         \
  std::unique_ptr<Optimizer> make_##name(const OptimizerOptions&); \
  void declare_##name(OptionTable&, OptimizerOptions&);
ONMT_OPTIMIZERS(ONMT_DECLARE_OPTIMIZER)

namespace {

class Sgd final : public Optimizer {
 public:
  std::vector<StateSpec> states() const override { return {}; }
  bool is_elementwise() const override { return true; }
  void apply(const UpdateContext& context) const override { context.backend.update(context.flat); }
};

class Adam final : public Optimizer {
 public:
  std::vector<StateSpec> states() const override { return {{"exp_avg"}, {"exp_avg_sq"}}; }
  bool is_elementwise() const override { return true; }
  void apply(const UpdateContext& context) const override {
    UpdateArgs args = context.flat;
    args.first_moment = context.states[0].values;
    args.second_moment = context.states[1].values;
    context.backend.update(args);
  }
};

template <typename Kind>
std::unique_ptr<Optimizer> make_plain(const OptimizerOptions& /*options*/) {
  return std::make_unique<Kind>();
}

struct Registration {
  const char* name;
  const char* help;  // a sentence for -optim, if the name does not say it all
  std::unique_ptr<Optimizer> (*make)(const OptimizerOptions&);
  void (*declare)(OptionTable&, OptimizerOptions&) = nullptr;  // its own options
};

#define ONMT_LIST_OPTIMIZER(name, help) {#name, help, make_##name, declare_##name},

// OptimizerOptions::optim is an index into this.
constexpr Registration kOptimizers[] = {
    {"sgd", "", make_plain<Sgd>},
    {"adam", "", make_plain<Adam>},
    {"fusedadam", "fusedadam is the same as adam.", make_plain<Adam>},
    ONMT_OPTIMIZERS(ONMT_LIST_OPTIMIZER)};

}  // namespace

Matrix matrix_in(const Span& flat, const TensorSpec& tensor) {
  const int cols = tensor.cols.padded_size();
  return {flat.part(tensor.offset, 0).data, flat.dtype, tensor.rows.padded_size(), cols, cols};
}

UpdateArgs part_of(UpdateArgs flat, std::size_t first, std::size_t end) {
  for (Span* span : {&flat.master, &flat.gradient, &flat.first_moment, &flat.second_moment,
                     &flat.average, &flat.compute}) {
    if (*span) *span = span->part(first, end - first);
  }
  return flat;
}

std::unique_ptr<Optimizer> make_optimizer(const OptimizerOptions& options) {
  return kOptimizers[static_cast<int>(options.optim)].make(options);
}

onmt::Optimizer optimizer_named(std::string_view name) {
  const auto* entry = std::ranges::find(kOptimizers, name, &Registration::name);
  require(entry != std::end(kOptimizers), "no optimiser has this name");
  return static_cast<onmt::Optimizer>(entry - std::begin(kOptimizers));
}

std::string_view name_of(onmt::Optimizer optimizer) {
  return kOptimizers[static_cast<int>(optimizer)].name;
}

void declare_optimizers(OptionTable& table, OptimizerOptions& options) {
  Words names;
  std::string help;
  for (const Registration& entry : kOptimizers) {
    names.emplace_back(entry.name);
    help += entry.help;
  }
  table.add_enum("optim", &options.optim, std::move(names), std::move(help));
  for (const Registration& entry : kOptimizers) {
    if (entry.declare != nullptr) entry.declare(table, options);
  }
}

}  // namespace onmt::optim
