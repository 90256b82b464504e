// Counts the least work that each operation needs, for benchmarks.
#include "onmt/backend/meter.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

namespace onmt {
namespace {

std::string shape_of(const Matrix& matrix) {
  return fmt::format("{} x {}", matrix.rows, matrix.cols);
}

std::string shape_of(const AttentionArgs& args) {
  return fmt::format("{} x {}, {} heads of {}{}", args.q.rows, args.k.rows, args.heads.query_heads,
                     args.heads.stride, args.causal ? ", causal" : "");
}

std::vector<std::int32_t> downloaded(Backend& backend, const std::int32_t* device, int count) {
  std::vector<std::int32_t> values(count);
  backend.download(values.data(), device, values.size() * sizeof(std::int32_t));
  return values;
}

// The rows of `table` that the ids name, each once.
Matrix named_rows(Backend& backend, const Matrix& table, const std::int32_t* ids, int count) {
  if (!table) return {};
  const std::vector<std::int32_t> all = downloaded(backend, ids, count);
  const std::set<std::int32_t> distinct(all.begin(), all.end());
  return table.row_range(0,
                         static_cast<int>(std::distance(distinct.lower_bound(0), distinct.end())));
}

// Of one product between the two sides, such as q k^T.
double product_flops(Backend& backend, const AttentionArgs& args) {
  const int sentences = args.queries.sentences;
  const auto queries = downloaded(backend, args.queries.offsets, sentences + 1);
  const auto keys = downloaded(backend, args.keys.offsets, sentences + 1);
  double pairs = 0;
  for (int s = 0; s < sentences; ++s) {
    const double count = queries[s + 1] - queries[s];
    pairs += count * (args.causal ? (count + 1) / 2 : keys[s + 1] - keys[s]);
  }
  return 2 * pairs * args.q.cols;
}

}  // namespace

Work& Work::operator+=(const Work& other) {
  gemm_flops += other.gemm_flops;
  attention_flops += other.attention_flops;
  gemm_bytes += other.gemm_bytes;
  kernel_bytes += other.kernel_bytes;
  return *this;
}

template <typename Args>
void MeteredBackend::visit(const char* name, void (Backend::*function)(const Args&),
                           const Args& args, std::string shape, const Work& least) {
  const std::function<void()> run = [&] { (inner_.*function)(args); };
  visitor_(
      {name, std::move(shape), least, args, run_instead_ ? std::exchange(run_instead_, {}) : run});
}

template <typename Args>
void MeteredBackend::visit_each(void (Backend::*one)(const Args&),
                                void (Backend::*each)(std::span<const Args>),
                                std::span<const Args> all) {
  for (const Args& args : all) {
    run_instead_ = [&] {
      if (&args == all.data()) (inner_.*each)(all);
    };
    (this->*one)(args);
  }
}

void MeteredBackend::gemm_each(std::span<const GemmArgs> all) {
  visit_each(&Backend::gemm, &Backend::gemm_each, all);
}

void MeteredBackend::sum_squares_each(std::span<const SumSquaresArgs> all) {
  visit_each(&Backend::sum_squares, &Backend::sum_squares_each, all);
}

void MeteredBackend::combine_each(std::span<const CombineArgs> all) {
  visit_each(&Backend::combine, &Backend::combine_each, all);
}

void MeteredBackend::update_each(std::span<const UpdateArgs> all) {
  visit_each(&Backend::update, &Backend::update_each, all);
}

void MeteredBackend::gemm(const GemmArgs& args) {
  const int depth = args.transpose_a ? args.a.rows : args.a.cols;
  visit("gemm", &Backend::gemm, args,
        fmt::format("{} x {} {}{}", shape_of(args.c), depth, args.transpose_a ? 'T' : 'N',
                    args.transpose_b ? 'T' : 'N'),
        {.gemm_flops = 2.0 * depth * static_cast<double>(args.c.elements()),
         .gemm_bytes = bytes_of(args.a, args.b) + (args.accumulate ? 2 : 1) * bytes_of(args.c)});
}

void MeteredBackend::embed(const EmbedArgs& args) {
  const int rows = args.out.rows;
  visit("embed", &Backend::embed, args, shape_of(args.out),
        {.kernel_bytes = bytes_of(args.out, named_rows(inner_, args.table, args.ids, rows),
                                  named_rows(inner_, args.position_table, args.positions, rows))});
}

void MeteredBackend::embed_backward(const EmbedBackwardArgs& args) {
  const Matrix touched = named_rows(inner_, args.d_table, args.ids, args.d_out.rows);
  visit("embed_backward", &Backend::embed_backward, args, shape_of(args.d_out),
        {.kernel_bytes = bytes_of(args.d_out) + 2 * bytes_of(touched)});
}

void MeteredBackend::add_norm(const AddNormArgs& args) {
  visit("add_norm", &Backend::add_norm, args, shape_of(args.out),
        {.kernel_bytes = bytes_of(args.residual, args.branch, args.sum, args.out)});
}

void MeteredBackend::add_norm_backward(const AddNormBackwardArgs& args) {
  visit(
      "add_norm_backward", &Backend::add_norm_backward, args, shape_of(args.sum),
      {.kernel_bytes = bytes_of(args.d_out, args.d_sum, args.sum, args.d_residual, args.d_branch)});
}

void MeteredBackend::activation(const ActivationArgs& args) {
  visit("activation", &Backend::activation, args, shape_of(args.in),
        {.kernel_bytes = bytes_of(args.in, args.out)});
}

void MeteredBackend::activation_backward(const ActivationBackwardArgs& args) {
  // What it reads of the forward pass has the size of `d_in`.
  visit("activation_backward", &Backend::activation_backward, args, shape_of(args.d_in),
        {.kernel_bytes = bytes_of(args.d_out) + 2 * bytes_of(args.d_in)});
}

void MeteredBackend::rotary(const RotaryArgs& args) {
  visit("rotary", &Backend::rotary, args, shape_of(args.values),
        {.kernel_bytes = 2 * bytes_of(args.values) * args.rotated_dims / args.head_stride});
}

void MeteredBackend::pool(const PoolArgs& args) {
  const Matrix in = args.first_row_only ? args.in.row_range(0, args.layout.sentences) : args.in;
  visit("pool", &Backend::pool, args, shape_of(args.in), {.kernel_bytes = bytes_of(in, args.out)});
}

void MeteredBackend::attention(const AttentionArgs& args) {
  visit("attention", &Backend::attention, args, shape_of(args),
        {.attention_flops = 2 * product_flops(inner_, args),
         .kernel_bytes = bytes_of(args.q, args.k, args.v, args.out)});
}

void MeteredBackend::attention_backward(const AttentionBackwardArgs& args) {
  const AttentionArgs& forward = args.forward;
  visit("attention_backward", &Backend::attention_backward, args, shape_of(forward),
        {.attention_flops = 4 * product_flops(inner_, forward),
         .kernel_bytes =
             bytes_of(forward.q, forward.k, forward.v, args.d_out, args.d_q, args.d_k, args.d_v)});
}

// Keys that beams share count once for each beam.
void MeteredBackend::cached_attention(const CachedAttentionArgs& args) {
  const auto counts = downloaded(inner_, args.key_counts, args.q.rows);
  const int keys = std::accumulate(counts.begin(), counts.end(), 0);
  visit("cached_attention", &Backend::cached_attention, args, shape_of(args.q),
        {.attention_flops = 4.0 * keys * args.q.cols,
         .kernel_bytes = bytes_of(args.q, args.out, args.new_k, args.new_v) +
                         2 * bytes_of(args.k.row_range(0, keys))});
}

// The logits pass through memory between the GEMMs and the loss.
void MeteredBackend::output_loss(const OutputLossArgs& args) {
  const double logits = static_cast<double>(args.hidden.rows) * args.weight.rows;
  const double logit_bytes = logits * static_cast<double>(size_of(args.hidden.dtype));
  const int products = 1 + (args.d_hidden ? 1 : 0) + (args.d_weight ? 1 : 0);
  visit("output_loss", &Backend::output_loss, args,
        fmt::format("{} x {} x {}", args.hidden.rows, args.weight.rows, args.hidden.cols),
        {.gemm_flops = 2 * products * logits * args.hidden.cols,
         .gemm_bytes = products * logit_bytes + bytes_of(args.hidden, args.weight, args.d_hidden) +
                       2 * bytes_of(args.d_weight),
         .kernel_bytes = (args.step != nullptr ? 2 : 1) * logit_bytes});
}

void MeteredBackend::twin_loss(const TwinLossArgs& args) {
  visit("twin_loss", &Backend::twin_loss, args, shape_of(args.first),
        {.kernel_bytes = 2 * bytes_of(args.first, args.second)});
}

// Without a plan the gradient is read twice: nothing may change before its norm is known.
void MeteredBackend::update(const UpdateArgs& args) {
  const auto bytes = [](const Span& span) { return span ? static_cast<double>(span.bytes()) : 0; };
  const double updated = bytes(args.master) + bytes(args.first_moment) + bytes(args.second_moment) +
                         bytes(args.average);
  const int gradient_passes = 1 + (args.plan == nullptr ? 1 : 0) + (args.keep_gradient ? 0 : 1);
  visit(
      "update", &Backend::update, args, fmt::format("{}", args.master.size),
      {.kernel_bytes = 2 * updated + gradient_passes * bytes(args.gradient) + bytes(args.compute)});
}

void MeteredBackend::sum_squares(const SumSquaresArgs& args) {
  visit("sum_squares", &Backend::sum_squares, args, fmt::format("{}", args.values.size),
        {.kernel_bytes = static_cast<double>(args.values.bytes())});
}

void MeteredBackend::plan_update(const PlanUpdateArgs& args) {
  visit("plan_update", &Backend::plan_update, args, fmt::format("{}", args.count),
        {.kernel_bytes = static_cast<double>(args.count * sizeof(double))});
}

void MeteredBackend::combine(const CombineArgs& args) {
  visit("combine", &Backend::combine, args, shape_of(args.out),
        {.kernel_bytes = bytes_of(args.a, args.b, args.out)});
}

// The statistics and the clipping each need the whole gradient before any of it is rewritten.
void MeteredBackend::adafactor(const AdafactorArgs& args) {
  visit("adafactor", &Backend::adafactor, args, shape_of(args.gradient),
        {.kernel_bytes = 4 * bytes_of(args.gradient)});
}

void MeteredBackend::top_k(const TopKArgs& args) {
  visit("top_k", &Backend::top_k, args, shape_of(args.scores.logits),
        {.kernel_bytes = bytes_of(args.scores.logits)});
}

void MeteredBackend::sample(const SampleArgs& args) {
  visit("sample", &Backend::sample, args, shape_of(args.scores.logits),
        {.kernel_bytes = bytes_of(args.scores.logits)});
}

}  // namespace onmt
