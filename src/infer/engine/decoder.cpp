// The device's side of decoding: the keys and values of sources and targets, and the steps.
#include "infer/engine/decoder.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "onmt/backend/graph.h"

namespace onmt {
namespace {

using enum ChunkLayout::StartArray;
using enum ChunkLayout::StepArray;

// A finished sentence keeps its rows to the end of the chunk, so longer chunks waste more work.
constexpr int kStepsPerChunk = 4;

const float* as_floats(const std::int32_t* device_words) {
  return reinterpret_cast<const float*>(device_words);
}

Span span_of_rows(const Matrix& dense, int first, int count) {
  const Matrix rows = dense.row_range(first, count);
  return {rows.data, rows.dtype, rows.elements()};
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

ChunkKind Decoder::kind_of(const Search& search) const {
  const SearchOptions& options = search.options();
  ChunkKind kind{.end_id = search.end_id(),
                 .alignment_layer = search.wanted().alignment_layer,
                 .alignment_heads = search.wanted().alignment_heads,
                 .shortlisted = !search.shortlist().empty()};
  if (options.samples() && options.random_sampling_temp > 0 && options.random_sampling_topk != 1) {
    kind.temperature = static_cast<float>(options.random_sampling_temp);
    kind.top_k = std::max(options.random_sampling_topk, 0);
    kind.top_p = static_cast<float>(options.random_sampling_topp);
  }
  if (beam_operations_ == nullptr) return kind;
  kind.beams = options.beam_size;
  kind.choices = search.choices();
  if (kind.beams <= kMostDeviceBeams && !search.needs_host_each_step()) kind.steps = kStepsPerChunk;
  return kind;
}

// A cache has `size` rows for each layer in turn. The memory has all layers side by side.
void Decoder::resize(std::vector<Pool>& pools, int size, int kept, bool by_layer) {
  const DType dtype = backend_.info().dtype;
  std::vector<Pool> resized;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    const Transformer& model = *members_[i].model;
    const int parts = by_layer ? model.config().dec_layers : 1;
    const int cols = model.memory_cols() / parts;
    Buffer buffer = Buffer::on_device(backend_, size_of(dtype) * model.memory_cols() * size);
    const Matrix matrix{buffer.data(), dtype, parts * size, cols, cols};
    for (int part = 0; kept > 0 && part < parts; ++part) {
      const Matrix& old = pools[i].matrix;
      backend_.convert(span_of_rows(old, part * (old.rows / parts), kept),
                       span_of_rows(matrix, part * size, kept));
    }
    resized.push_back({std::move(buffer), matrix});
  }
  backend_.forget_recordings();
  pools = std::move(resized);
}

void Decoder::grow(Buffer& buffer, std::size_t bytes) {
  if (bytes <= buffer.bytes()) return;
  backend_.forget_recordings();
  buffer = {};
  buffer = Buffer::zeroed(backend_, bytes);
}

Matrix Decoder::logits(const ChunkLayout& layout) const {
  const int words = members_.front().model->config().tgt_vocab_size;
  const int cols = layout.kind.shortlisted ? layout.shortlist_cols : round_up(words, kPadMultiple);
  return {logits_.data(), backend_.info().dtype, layout.rows, cols, cols};
}

void Decoder::remember(SeqPacker& sources, int first_row) {
  std::vector<std::int32_t> words;
  sources.write(words);
  const SeqBatch batch = sources.view(uploader_.upload<std::int32_t>(words));
  for (std::size_t i = 0; i < members_.size(); ++i) {
    members_[i].model->remember({backend_, arena_, members_[i].weights}, batch,
                                memories_[i].matrix.row_range(first_row, batch.layout.rows));
  }
}

DecodeStep Decoder::member_step(const Launch& launch, int member, const Beams& beams) const {
  const auto& [layout, inputs] = launch;
  DecodeStep step{.rows = layout.rows,
                  .ids = beams.ids,
                  .positions = beams.positions,
                  .cache = caches_[member].matrix,
                  .key_counts = beams.key_counts,
                  .key_slots = beams.key_slots,
                  .slots_per_row = layout.slots_per_row,
                  .memory = memories_[member].matrix,
                  .source_first = inputs + layout.input(kSourceFirst),
                  .source_counts = inputs + layout.input(kSourceCounts),
                  .rows_per_source = std::max(layout.kind.beams, 1)};
  const ModelConfig& config = members_[member].model->config();
  const int layers = config.dec_layers;
  const int layer = layout.kind.alignment_layer + (layout.kind.alignment_layer < 0 ? layers : 0);
  const int heads = layout.kind.alignment_heads;
  step.probes[kLastLayerProbe] = {layers - 1, 1};
  step.probes[kAlignmentProbe] = {std::clamp(layer, 0, layers - 1),
                                  heads > 0 ? std::min(heads, config.heads) : config.heads};
  for (int probe = 0; probe < kProbes; ++probe) {
    if (!layout.probes[probe]) continue;
    step.probes[probe].weights = {results_.as<float>() + layout.attention(member, probe),
                                  DType::kF32, layout.rows, layout.attention_cols,
                                  layout.attention_cols};
  }
  return step;
}

// Runs each model and its output layer. An ensemble's logits are summed, and scaled to their mean.
TokenScores Decoder::score_tokens(const Launch& launch, int step, const Beams& beams) {
  const auto& [layout, inputs] = launch;
  const Matrix out = logits(layout);
  const std::int32_t* lists = inputs + layout.lists();
  const std::int32_t* first_words = inputs + layout.input(kFirstWords);
  for (int i = 0; i < layout.members; ++i) {
    const Pass pass{backend_, arena_, members_[i].weights};
    const Transformer& model = *members_[i].model;
    const Var hidden = model.decode_step(pass, member_step(launch, i, beams));
    if (!layout.kind.shortlisted) {
      model.logits(pass, hidden, out, i > 0);
      continue;
    }
    model.shortlist_logits(pass, hidden,
                           {.words = lists,
                            .first_words = first_words,
                            .word_counts = inputs + layout.input(kWordCounts),
                            .rows_per_list = std::max(layout.kind.beams, 1),
                            .out = out,
                            .accumulate = i > 0});
  }
  const bool listed = layout.kind.shortlisted;
  return {.logits = out.row_range(0, layout.searched_rows),
          .classes = listed ? out.cols : members_.front().model->config().tgt_vocab_size,
          .logit_scale = 1.0F / static_cast<float>(layout.members),
          .ban_offsets = inputs + layout.input(step, kBanOffsets),
          .banned_ids = lists,
          .forced_ids = inputs + layout.input(step, kForcedIds),
          .words = listed ? lists : nullptr,
          .first_words = listed ? first_words : nullptr};
}

void Decoder::choose(const Launch& launch, int step, const TokenScores& scores) {
  const auto& [layout, inputs] = launch;
  auto* ids = results_.as<std::int32_t>() + layout.chosen_ids(step);
  float* log_probs = results_.as<float>() + layout.log_probs(step);
  const ChunkKind& kind = layout.kind;
  if (kind.temperature > 0) {
    backend_.sample({scores, kind.temperature, kind.top_k, kind.top_p,
                     as_floats(inputs + layout.input(step, kUniforms)), ids, log_probs});
  } else {
    backend_.top_k({scores, layout.choices, ids, log_probs});
  }
}

Decoder::Beams Decoder::advance(const Launch& launch, int step, const Beams& beams) {
  enum Array : std::uint8_t { kNextPositions, kNextKeyCounts, kNextTotals, kNextKeySlots };
  const auto& [layout, inputs] = launch;
  Tensor memory = arena_.tensor(kNextKeySlots + layout.slots_per_row, layout.rows, DType::kF32);
  auto* results = results_.as<std::int32_t>();
  const AdvanceBeamsArgs args{.rows = layout.rows,
                              .beams = layout.kind.beams,
                              .choices = layout.choices,
                              .slots_per_row = layout.slots_per_row,
                              .end_id = layout.kind.end_id,
                              .chosen_ids = results + layout.chosen_ids(step),
                              .chosen_log_probs = as_floats(results + layout.log_probs(step)),
                              .totals = beams.totals,
                              .key_counts = beams.key_counts,
                              .key_slots = beams.key_slots,
                              .fresh_slots = inputs + layout.input(step + 1, kFreshSlots),
                              .parents = results + layout.parents(step),
                              .next_ids = results + layout.next_ids(step),
                              .next_positions = memory.matrix.row<std::int32_t>(kNextPositions),
                              .next_key_counts = memory.matrix.row<std::int32_t>(kNextKeyCounts),
                              .next_key_slots = memory.matrix.row<std::int32_t>(kNextKeySlots),
                              .next_totals = memory.matrix.row<float>(kNextTotals)};
  beam_operations_->advance_beams(args);
  return {args.next_ids,       args.next_positions, args.next_key_counts,
          args.next_key_slots, args.next_totals,    std::move(memory)};
}

void Decoder::run_chunk(const Launch& launch) {
  const auto& [layout, inputs] = launch;
  Beams beams{inputs + layout.input(kIds), inputs + layout.input(kPositions),
              inputs + layout.input(kKeyCounts), inputs + layout.slot_table(),
              as_floats(inputs + layout.input(kTotals))};
  for (int step = 0; step < layout.kind.steps; ++step) {
    if (step > 0) beams = advance(launch, step - 1, beams);
    choose(launch, step, score_tokens(launch, step, beams));
  }
}

void Decoder::prepare(const DecodeChunk& chunk) {
  prepared_ =
      ChunkLayout(chunk, static_cast<int>(members_.size()), backend_.info().records_graphs());
  prepared_.write_inputs(chunk, words_);
}

void Decoder::launch() {
  running_ = prepared_;
  grow(logits_, logits(running_).elements() * size_of(backend_.info().dtype));
  grow(results_, std::bit_ceil(running_.result_words() * sizeof(float)));
  replay_graph(
      backend_, [](Decoder* decoder, const Launch& launch) { decoder->run_chunk(launch); }, this,
      Launch{running_, uploader_.upload<std::int32_t>(words_)});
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
  host_ids_.resize(running_.chosen_ids(running_.kind.steps));
  std::memcpy(host_ids_.data(), host_floats_.data(), host_ids_.size() * sizeof(std::int32_t));
  outputs_.clear();
  for (int step = 0; step < running_.kind.steps; ++step) {
    outputs_.push_back({running_.choices,
                        &host_ids_[running_.chosen_ids(step)],
                        &host_floats_[running_.log_probs(step)],
                        running_.attention_cols,
                        {mean_attention(kLastLayerProbe), mean_attention(kAlignmentProbe)},
                        &host_ids_[running_.parents(step)],
                        &host_ids_[running_.next_ids(step)]});
  }
  return outputs_;
}

}  // namespace onmt
