// One sentence's beam search or sampling, on the host.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "onmt/base/random.h"
#include "onmt/infer/engine.h"

namespace onmt {

// The attention that a step can report, in the order of DecodeStep::probes.
enum Probe : std::uint8_t { kLastLayerProbe, kAlignmentProbe, kProbes };

// What the searches of one call share.
struct SearchRules {
  SearchRules(const SearchOptions& search_options, const AttentionWanted& attention_wanted,
              const TextCodec& text_codec, int position_limit);

  // The most steps that `request` can take.
  int step_limit(const Request& request) const;
  bool needs(Probe probe) const;

  const SearchOptions& options;
  const AttentionWanted& wanted;
  const TextCodec& codec;
  int positions;
  TokenIds always_banned;
  TokenIds free_to_repeat;
};

// An unfinished hypothesis.
struct BeamState {
  TokenIds ids;
  std::vector<std::int32_t> slots;  // in the decoder's cache, one per token fed so far
  int parent = 0;                   // among the paths of the step before
  double log_prob = 0;
  bool has_text = false;
  std::vector<float> coverage;
  std::array<std::vector<float>, kProbes> attention;
};

// A step's results on the host, one row per path.
struct StepOutput {
  int per_row = 0;
  const std::int32_t* ids = nullptr;  // [rows, per_row], best first; -1 where none is left
  const float* log_probs = nullptr;
  int attention_stride = 0;
  std::array<const float*, kProbes> attention{};  // null where not needed
  // The paths that the device went on with, unless this step ended its chunk.
  const std::int32_t* parents = nullptr;
  const std::int32_t* next_ids = nullptr;
};

// One sentence's beam search or samples, by OpenNMT-py's rules. It knows nothing of other sentences
// or of the device.
class Search {
 public:
  Search(const SearchRules& rules, const Request& request);

  // Empty once the search is over.
  std::span<BeamState> live() { return {live_.data(), live_count_}; }
  int steps_left() const { return step_limit_ - steps_; }
  // What decides the token `ahead` steps after the next. Where a path is not known yet, it is null
  // and taken to have text.
  TokenId forced_id(int ahead) const;
  void append_bans(int ahead, const BeamState* path, TokenIds& bans) const;
  float uniform(int ahead, int path);

  // The paths' rows in `choices` start at `first_row`.
  void advance(const StepOutput& choices, int first_row);
  // After `advance`: whether the device went on with these very paths, under the right bans.
  bool was_followed(const StepOutput& choices, int first_row) const;
  Hypotheses take_best();

 private:
  struct Candidate {
    int parent;
    TokenId id;
    double log_prob;
    double score;
  };

  void absorb_attention(const StepOutput& choices, int first_row);
  void list_candidates(const StepOutput& choices, int first_row);
  void extend(const Candidate& candidate, BeamState& path) const;
  void finish(const BeamState& path, TokenId last_id, double score);
  bool is_settled(const Candidate& best) const;
  double length_penalty() const;
  double coverage_penalty(const BeamState& path) const;

  const SearchRules& rules_;
  const SearchOptions& options_;
  const Request& request_;
  Random random_;
  std::vector<float> uniforms_;  // `beam_size` for each step
  int step_limit_;
  int steps_ = 0;
  // Paths beyond the count keep their memory for later steps.
  std::vector<BeamState> live_, next_;
  std::size_t live_count_;
  std::vector<Candidate> candidates_;
  Hypotheses finished_;
  double best_score_per_token_;
};

}  // namespace onmt
