// The device's side of decoding.
#include "infer/engine/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace onmt {
namespace {

using enum ChunkLayout::StartArray;
using enum ChunkLayout::StepArray;

// A finished sentence keeps its rows to the end of the chunk, so longer chunks waste more work.
constexpr int kStepsPerChunk = 4;

const float* as_floats(const std::int32_t* device_words) {
  return reinterpret_cast<const float*>(device_words);
}

}  // namespace

Decoder::Decoder(Backend& backend, Arena& arena, Uploader& uploader,
                 std::span<const Member> members)
    : backend_(backend),
      beam_operations_(dynamic_cast<BeamOperations*>(&backend)),
      arena_(arena),
      uploader_(uploader),
      members_(members) {}

Decoder::~Decoder() {
  backend_.forget_recordings();
}

std::size_t Decoder::bytes_per_token() const {
  std::size_t cols = 0;
  for (const Member& member : members_) cols += member.model->memory_cols();
  return cols * size_of(backend_.info().dtype);
}

int Decoder::steps_per_chunk(const SearchRules& rules) const {
  const bool device_can_follow = beam_operations_ != nullptr &&
                                 rules.options.beam_size <= kMostDeviceBeams &&
                                 rules.options.block_ngram_repeat == 0 &&
                                 !rules.needs(kLastLayerProbe) && !rules.needs(kAlignmentProbe);
  return device_can_follow ? kStepsPerChunk : 1;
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

Matrix Decoder::logits() const {
  const int classes = members_.front().model->config().tgt_vocab_size;
  return pool_matrix(logits_, running_.rows, round_up(classes, kPadMultiple));
}

void Decoder::grow(Buffer& buffer, std::size_t bytes) {
  if (bytes <= buffer.bytes()) return;
  backend_.forget_recordings();
  buffer = {};
  buffer = Buffer::zeroed(backend_, bytes);
}

void Decoder::remember(SeqPacker& sources, int first_row) {
  std::vector<std::int32_t> words;
  sources.write(words);
  const SeqBatch batch = sources.view(uploader_.upload<std::int32_t>(words));
  for (std::size_t i = 0; i < members_.size(); ++i) {
    const Transformer& model = *members_[i].model;
    const Matrix memory = pool_matrix(pools_[i].memory, source_rows_, model.memory_cols());
    model.remember({backend_, arena_, members_[i].weights}, batch,
                   memory.row_range(first_row, batch.layout.rows));
  }
}

DecodeStep Decoder::member_step(int member, const Beams& beams,
                                const AttentionWanted& wanted) const {
  const Transformer& model = *members_[member].model;
  const int layers = model.config().dec_layers;
  DecodeStep step{.rows = running_.rows,
                  .ids = beams.ids,
                  .positions = beams.positions,
                  .cache = pool_matrix(pools_[member].cache, layers * slots_, model.cache_cols()),
                  .key_counts = beams.key_counts,
                  .key_slots = beams.key_slots,
                  .slots_per_row = running_.slots_per_row,
                  .memory = pool_matrix(pools_[member].memory, source_rows_, model.memory_cols()),
                  .source_first = inputs_ + running_.input(kSourceFirst),
                  .source_counts = inputs_ + running_.input(kSourceCounts)};
  const int heads = model.config().heads;
  const int layer = wanted.alignment_layer + (wanted.alignment_layer < 0 ? layers : 0);
  step.probes[kLastLayerProbe] = {layers - 1, 1};
  step.probes[kAlignmentProbe] = {
      std::clamp(layer, 0, layers - 1),
      wanted.alignment_heads > 0 ? std::min(wanted.alignment_heads, heads) : heads};
  for (int probe = 0; probe < kProbes; ++probe) {
    if (!running_.probes[probe]) continue;
    step.probes[probe].weights = {results_.as<float>() + running_.attention(member, probe),
                                  DType::kF32, running_.rows, running_.attention_cols,
                                  running_.attention_cols};
  }
  return step;
}

void Decoder::choose(int step, const Beams& beams, const SearchRules& rules) {
  for (int i = 0; i < running_.members; ++i) {
    const Pass pass{backend_, arena_, members_[i].weights};
    const Transformer& model = *members_[i].model;
    model.logits(pass, model.decode_step(pass, member_step(i, beams, rules.wanted)), logits(),
                 i > 0);
  }
  const TokenScores scores{logits(),
                           members_.front().model->config().tgt_vocab_size,
                           1.0F / static_cast<float>(running_.members),
                           inputs_ + running_.input(step, kBanOffsets),
                           inputs_ + running_.banned_ids(),
                           inputs_ + running_.input(step, kForcedIds)};
  auto* ids = results_.as<std::int32_t>() + running_.chosen_ids(step);
  float* log_probs = results_.as<float>() + running_.log_probs(step);
  const SearchOptions& options = rules.options;
  if (!options.samples() || options.random_sampling_temp == 0 ||
      options.random_sampling_topk == 1) {
    backend_.top_k({scores, running_.choices, ids, log_probs});
    return;
  }
  backend_.sample({scores, static_cast<float>(options.random_sampling_temp),
                   std::max(options.random_sampling_topk, 0),
                   static_cast<float>(options.random_sampling_topp),
                   as_floats(inputs_ + running_.input(step, kUniforms)), ids, log_probs});
}

Decoder::Beams Decoder::advance(int step, const Beams& beams, const SearchRules& rules) {
  enum Array : std::uint8_t { kNextPositions, kNextKeyCounts, kNextTotals, kNextKeySlots };
  Tensor memory = arena_.tensor(kNextKeySlots + running_.slots_per_row, running_.rows, DType::kF32);
  auto* results = results_.as<std::int32_t>();
  const AdvanceBeamsArgs args{.rows = running_.rows,
                              .beams = rules.options.beam_size,
                              .choices = running_.choices,
                              .slots_per_row = running_.slots_per_row,
                              .end_id = rules.codec.special_ids().target_end,
                              .chosen_ids = results + running_.chosen_ids(step),
                              .chosen_log_probs = as_floats(results + running_.log_probs(step)),
                              .totals = beams.totals,
                              .key_counts = beams.key_counts,
                              .key_slots = beams.key_slots,
                              .fresh_slots = inputs_ + running_.input(step + 1, kFreshSlots),
                              .parents = results + running_.parents(step),
                              .next_ids = results + running_.next_ids(step),
                              .next_positions = memory.matrix.row<std::int32_t>(kNextPositions),
                              .next_key_counts = memory.matrix.row<std::int32_t>(kNextKeyCounts),
                              .next_key_slots = memory.matrix.row<std::int32_t>(kNextKeySlots),
                              .next_totals = memory.matrix.row<float>(kNextTotals)};
  beam_operations_->advance_beams(args);
  return {args.next_ids,       args.next_positions, args.next_key_counts,
          args.next_key_slots, args.next_totals,    std::move(memory)};
}

void Decoder::run_chunk(const SearchRules& rules) {
  Beams beams{inputs_ + running_.input(kIds), inputs_ + running_.input(kPositions),
              inputs_ + running_.input(kKeyCounts), inputs_ + running_.slot_table(),
              as_floats(inputs_ + running_.input(kTotals))};
  for (int step = 0; step < running_.steps; ++step) {
    if (step > 0) beams = advance(step - 1, beams, rules);
    choose(step, beams, rules);
  }
}

void Decoder::prepare(const DecodeChunk& chunk, const SearchRules& rules) {
  prepared_ = ChunkLayout(chunk, rules, static_cast<int>(members_.size()), backend_.info().is_gpu);
  prepared_.write_inputs(chunk, rules.codec.special_ids().decoder_start, words_);
}

void Decoder::launch(const SearchRules& rules) {
  running_ = prepared_;
  grow(logits_, logits().elements() * size_of(backend_.info().dtype));
  grow(results_, std::bit_ceil(running_.result_words() * sizeof(float)));
  inputs_ = uploader_.upload<std::int32_t>(words_);
  const SearchOptions& options = rules.options;
  const std::string key = fmt::format(
      "decode {} {} {} {} {} {} {} {} {} {} {} {} {}", results_.data(), running_.steps,
      running_.rows, running_.slots_per_row, options.beam_size, running_.attention_cols,
      running_.probes[kLastLayerProbe], running_.probes[kAlignmentProbe],
      rules.wanted.alignment_layer, rules.wanted.alignment_heads, options.random_sampling_topk,
      options.random_sampling_topp, options.random_sampling_temp);
  backend_.replay(key, [&] { run_chunk(rules); });
  uploader_.end_round();
}

const float* Decoder::mean_attention(int probe) {
  if (!running_.probes[probe]) return nullptr;
  float* mean = &host_floats_[running_.attention(0, probe)];
  for (int member = 1; member < running_.members; ++member) {
    const float* weights = &host_floats_[running_.attention(member, probe)];
    for (std::size_t i = 0; i < running_.words(running_.attention_cols); ++i) {
      mean[i] += (weights[i] - mean[i]) / static_cast<float>(member + 1);
    }
  }
  return mean;
}

std::span<const StepOutput> Decoder::finish() {
  host_floats_.resize(running_.result_words());
  backend_.download(host_floats_.data(), results_.data(), host_floats_.size() * sizeof(float));
  host_ids_.resize(running_.chosen_ids(running_.steps));
  std::memcpy(host_ids_.data(), host_floats_.data(), host_ids_.size() * sizeof(std::int32_t));
  choices_.clear();
  for (int step = 0; step < running_.steps; ++step) {
    choices_.push_back({running_.choices,
                        &host_ids_[running_.chosen_ids(step)],
                        &host_floats_[running_.log_probs(step)],
                        running_.attention_cols,
                        {mean_attention(kLastLayerProbe), mean_attention(kAlignmentProbe)},
                        &host_ids_[running_.parents(step)],
                        &host_ids_[running_.next_ids(step)]});
  }
  return choices_;
}

}  // namespace onmt
