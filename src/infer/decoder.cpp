#include "infer/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace onmt {
namespace {

// The arrays of a step's upload, each of `rows` words. The ban offsets take two such places; the
// slot table and the banned ids follow.
enum StepArray : std::uint8_t {
  kIds,
  kPositions,
  kKeyCounts,
  kSourceFirst,
  kSourceCounts,
  kForcedIds,
  kUniforms,
  kBanOffsets,
  kSlotTable = kBanOffsets + 2,
};

// Rounds up to one of `sizes_per_octave` sizes per doubling, so that few graphs serve all steps.
int bucket(int size, int sizes_per_octave, int smallest_step) {
  const int step = static_cast<int>(std::bit_floor(static_cast<unsigned>(size))) / sizes_per_octave;
  return round_up(size, std::max(step, smallest_step));
}

}  // namespace

// Everything that a step's launches and addresses depend on, given the pools.
struct Decoder::StepPlan {
  int rows = 0;
  int slots_per_row = 0;
  int choices = 0;
  int attention_cols = 0;  // 0 without probes
  std::array<bool, kProbes> probes{};

  std::size_t input(StepArray array) const { return static_cast<std::size_t>(array) * rows; }
  std::size_t banned_ids() const {
    return input(kSlotTable) + static_cast<std::size_t>(rows) * slots_per_row;
  }
  // The results are the ids, the log-probabilities, and each member's probes.
  std::size_t log_probs() const { return static_cast<std::size_t>(rows) * choices; }
  std::size_t attention_size() const { return static_cast<std::size_t>(rows) * attention_cols; }
  std::size_t attention(std::size_t member, int probe) const {
    return 2 * log_probs() + (member * kProbes + probe) * attention_size();
  }
};

void StepRows::clear() {
  paths.clear();
  uniforms.clear();
  for (auto* array : {&ids, &source_first, &source_counts, &forced_ids, &ban_ends, &banned_ids}) {
    array->clear();
  }
}

Decoder::Decoder(Backend& backend, Arena& arena, Uploader& uploader,
                 std::span<const Member> members)
    : backend_(backend), arena_(arena), uploader_(uploader), members_(members) {}

Decoder::~Decoder() {
  backend_.forget_recordings();
}

std::size_t Decoder::bytes_per_token() const {
  std::size_t cols = 0;
  for (const Member& member : members_) cols += member.model->memory_cols();
  return cols * size_of(backend_.info().dtype);
}

void Decoder::reserve(int slots, int source_rows) {
  if (slots <= slots_ && source_rows <= source_rows_) return;
  backend_.forget_recordings();
  pools_.clear();
  slots_ = slots;
  source_rows_ = source_rows;
  for (const Member& member : members_) {
    const std::size_t bytes = member.model->memory_cols() * size_of(backend_.info().dtype);
    pools_.push_back({Buffer::on_device(backend_, bytes * slots),
                      Buffer::on_device(backend_, bytes * source_rows)});
  }
}

Matrix Decoder::pool_matrix(const Buffer& buffer, int rows, int cols) const {
  return {buffer.data(), backend_.info().dtype, rows, cols, cols};
}

void Decoder::remember(SeqPacker& sources, int first_row) {
  words_.clear();
  sources.write(words_);
  const SeqBatch batch = sources.view(uploader_.upload<std::int32_t>(words_));
  for (std::size_t i = 0; i < members_.size(); ++i) {
    const Transformer& model = *members_[i].model;
    const Matrix memory = pool_matrix(pools_[i].memory, source_rows_, model.memory_cols());
    model.remember({backend_, arena_, members_[i].weights}, batch,
                   memory.row_range(first_row, batch.layout.rows));
  }
}

Decoder::StepPlan Decoder::plan_step(const StepRows& rows, const SearchRules& rules) const {
  StepPlan plan{.rows = round_up(static_cast<int>(rows.paths.size()), kPadMultiple),
                .choices = rules.options.samples() ? 1 : rules.options.beam_size,
                .probes = {rules.needs(kLastLayerProbe), rules.needs(kAlignmentProbe)}};
  for (const Path* path : rows.paths) {
    plan.slots_per_row = std::max(plan.slots_per_row, static_cast<int>(path->slots.size()));
  }
  constexpr int kShortestBucket = 64;
  if (backend_.info().is_gpu) {
    plan.rows = bucket(plan.rows, 4, kPadMultiple);
    plan.slots_per_row = bucket(plan.slots_per_row, 1, kShortestBucket);
  }
  if (plan.probes[kLastLayerProbe] || plan.probes[kAlignmentProbe]) {
    plan.attention_cols = bucket(std::ranges::max(rows.source_counts), 1, kShortestBucket);
  }
  return plan;
}

void Decoder::write_inputs(const StepRows& rows, const StepPlan& plan) {
  words_.assign(plan.banned_ids(), 0);
  words_.insert(words_.end(), rows.banned_ids.begin(), rows.banned_ids.end());
  const auto fill = [&](std::size_t first, const std::vector<std::int32_t>& values, int filler) {
    std::fill(std::ranges::copy(values, &words_[first]).out, &words_[first] + plan.rows, filler);
  };
  fill(plan.input(kIds), rows.ids, kNoToken);
  fill(plan.input(kSourceFirst), rows.source_first, 0);
  fill(plan.input(kSourceCounts), rows.source_counts, 0);
  // A forced id spares filler rows the search for their best tokens.
  fill(plan.input(kForcedIds), rows.forced_ids, 0);
  fill(plan.input(kBanOffsets) + 1, rows.ban_ends, rows.ban_ends.back());
  std::ranges::transform(rows.uniforms, &words_[plan.input(kUniforms)],
                         [](float uniform) { return std::bit_cast<std::int32_t>(uniform); });
  for (std::size_t row = 0; row < rows.paths.size(); ++row) {
    const std::vector<std::int32_t>& slots = rows.paths[row]->slots;
    words_[plan.input(kKeyCounts) + row] = static_cast<std::int32_t>(slots.size());
    words_[plan.input(kPositions) + row] = static_cast<std::int32_t>(slots.size()) - 1;
    std::ranges::copy(slots, &words_[plan.input(kSlotTable) + row * plan.slots_per_row]);
  }
}

DecodeStep Decoder::member_step(std::size_t member, const StepPlan& plan,
                                const std::int32_t* inputs, const AttentionWanted& wanted) const {
  const Transformer& model = *members_[member].model;
  const int layers = model.config().dec_layers;
  DecodeStep step{.rows = plan.rows,
                  .ids = inputs + plan.input(kIds),
                  .positions = inputs + plan.input(kPositions),
                  .cache = pool_matrix(pools_[member].cache, layers * slots_, model.cache_cols()),
                  .key_counts = inputs + plan.input(kKeyCounts),
                  .key_slots = inputs + plan.input(kSlotTable),
                  .slots_per_row = plan.slots_per_row,
                  .memory = pool_matrix(pools_[member].memory, source_rows_, model.memory_cols()),
                  .source_first = inputs + plan.input(kSourceFirst),
                  .source_counts = inputs + plan.input(kSourceCounts)};
  const int heads = model.config().heads;
  const int layer = wanted.alignment_layer + (wanted.alignment_layer < 0 ? layers : 0);
  step.probes[kLastLayerProbe] = {layers - 1, 1};
  step.probes[kAlignmentProbe] = {
      std::clamp(layer, 0, layers - 1),
      wanted.alignment_heads > 0 ? std::min(wanted.alignment_heads, heads) : heads};
  for (int probe = 0; probe < kProbes; ++probe) {
    if (!plan.probes[probe]) continue;
    step.probes[probe].weights = {results_.as<float>() + plan.attention(member, probe), DType::kF32,
                                  plan.rows, plan.attention_cols, plan.attention_cols};
  }
  return step;
}

void Decoder::run_step(const StepPlan& plan, const std::int32_t* inputs, const SearchRules& rules) {
  const int classes = members_.front().model->config().tgt_vocab_size;
  const Tensor logits =
      arena_.tensor(plan.rows, round_up(classes, kPadMultiple), backend_.info().dtype);
  for (std::size_t i = 0; i < members_.size(); ++i) {
    const Pass pass{backend_, arena_, members_[i].weights};
    const Transformer& model = *members_[i].model;
    model.logits(pass, model.decode_step(pass, member_step(i, plan, inputs, rules.wanted)),
                 logits.matrix, i > 0);
  }
  const TokenScores scores{logits.matrix,
                           classes,
                           1.0F / static_cast<float>(members_.size()),
                           inputs + plan.input(kBanOffsets),
                           inputs + plan.banned_ids(),
                           inputs + plan.input(kForcedIds)};
  auto* ids = results_.as<std::int32_t>();
  float* log_probs = results_.as<float>() + plan.log_probs();
  const SearchOptions& options = rules.options;
  if (!options.samples() || options.random_sampling_temp == 0 ||
      options.random_sampling_topk == 1) {
    backend_.top_k({scores, plan.choices, ids, log_probs});
    return;
  }
  backend_.sample({scores, static_cast<float>(options.random_sampling_temp),
                   std::max(options.random_sampling_topk, 0),
                   static_cast<float>(options.random_sampling_topp),
                   reinterpret_cast<const float*>(inputs + plan.input(kUniforms)), ids, log_probs});
}

Choices Decoder::read_results(const StepPlan& plan) {
  backend_.download(host_results_.data(), results_.data(), host_results_.size() * sizeof(float));
  host_ids_.resize(plan.log_probs());
  std::memcpy(host_ids_.data(), host_results_.data(), host_ids_.size() * sizeof(std::int32_t));
  Choices choices{plan.choices, host_ids_.data(), &host_results_[plan.log_probs()],
                  plan.attention_cols};
  for (int probe = 0; probe < kProbes; ++probe) {
    if (!plan.probes[probe]) continue;
    float* mean = &host_results_[plan.attention(0, probe)];
    for (std::size_t member = 1; member < members_.size(); ++member) {
      const float* weights = &host_results_[plan.attention(member, probe)];
      for (std::size_t i = 0; i < plan.attention_size(); ++i) {
        mean[i] += (weights[i] - mean[i]) / static_cast<float>(member + 1);
      }
    }
    choices.attention[probe] = mean;
  }
  return choices;
}

Choices Decoder::step(const StepRows& rows, const SearchRules& rules) {
  const StepPlan plan = plan_step(rows, rules);
  host_results_.resize(plan.attention(members_.size(), 0));
  if (const std::size_t bytes = host_results_.size() * sizeof(float); bytes > results_.bytes()) {
    backend_.forget_recordings();
    results_ = Buffer::zeroed(backend_, std::bit_ceil(bytes));
  }
  write_inputs(rows, plan);
  const std::int32_t* inputs = uploader_.upload<std::int32_t>(words_);
  const SearchOptions& options = rules.options;
  const std::string key = fmt::format(
      "decode {} {} {} {} {} {} {} {} {} {} {} {}", results_.data(), plan.rows, plan.slots_per_row,
      plan.choices, plan.attention_cols, plan.probes[kLastLayerProbe], plan.probes[kAlignmentProbe],
      rules.wanted.alignment_layer, rules.wanted.alignment_heads, options.random_sampling_topk,
      options.random_sampling_topp, options.random_sampling_temp);
  backend_.replay(key, [&] { run_step(plan, inputs, rules); });
  const Choices choices = read_results(plan);
  uploader_.end_round();
  return choices;
}

}  // namespace onmt
