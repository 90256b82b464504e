// One sentence's beam search or sampling, on the host.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "infer/search/beam_tree.h"
#include "infer/search/sentence_rules.h"
#include "onmt/base/random.h"

namespace onmt {

// The attention that a step can report, in the order of DecodeStep::probes.
enum Probe : std::uint8_t { kLastLayerProbe, kAlignmentProbe, kProbes };

// An unfinished hypothesis.
struct BeamState {
  int node = BeamTree::kNoNode;
  int parent = 0;  // among the beams of the step before
  double log_prob = 0;
  bool has_text = false;  // until it has, it cannot end
  std::vector<float> coverage;
  BeamConstraints constraints;
};

// A step's results on the host, one row per beam.
struct StepOutput {
  int per_row = 0;
  const std::int32_t* ids = nullptr;  // [rows, per_row], best first; -1 where none is left
  const float* log_probs = nullptr;
  int attention_stride = 0;
  std::array<const float*, kProbes> attention{};  // null where not needed
  // The beams that the device went on with, unless this step ended its chunk.
  const std::int32_t* parents = nullptr;
  const std::int32_t* next_ids = nullptr;
};

// Follows OpenNMT-py's rules. It knows nothing of other sentences or of the device. Functions that
// take `freed` append the cache slots that the search needs no longer.
class Search {
 public:
  // `positions` limits the source and the translation. The codec must outlive the search. Throws
  // UserError for a malformed request.
  Search(Request request, const SearchOptions& options, const AttentionWanted& wanted,
         const TextCodec& codec, int positions);

  const Request& request() const { return request_; }
  const SearchOptions& options() const { return options_; }
  const AttentionWanted& wanted() const { return wanted_; }
  const TokenIds& shortlist() const { return rules_.shortlist(); }
  bool needs(Probe probe) const;
  // Whether the next tokens depend on something that only the host knows.
  bool needs_host_each_step() const;
  // The best tokens that each beam offers.
  int choices() const { return options_.samples() ? 1 : options_.beam_size; }
  int step_limit() const { return step_limit_; }
  TokenId end_id() const { return end_id_; }

  // Begins, or after `stop` begins again, with the same random draws.
  void start();
  void stop(std::vector<std::int32_t>& freed);

  // Empty once the search is over.
  std::span<const BeamState> live() const { return {live_.data(), live_count_}; }
  const BeamTree& tree() const { return tree_; }
  int steps() const { return steps_; }
  int steps_left() const { return step_limit_ - steps_; }

  // What decides the token `ahead` steps after the next; see SentenceRules::for_step. A beam that
  // is not known yet is taken to have text.
  const TokenRules& rules(int ahead, int beam);
  float uniform(int ahead, int beam);
  // The beam's newest token is fed to the decoder, whose cache keeps it in `slot`.
  void feed(int beam, std::int32_t slot) { tree_.hold_slot(live_[beam].node, slot); }

  // The beams' rows in `output` start at `first_row`.
  void advance(const StepOutput& output, int first_row, std::vector<std::int32_t>& freed);
  // After `advance`: whether the device went on with these very beams, under the right bans.
  bool was_followed(const StepOutput& output, int first_row) const;

  // Once the search is over: `n_best` hypotheses, or none if the model's scores were not finite.
  Hypotheses take_best();

 private:
  struct Candidate {
    int parent;
    int place;  // among the parent's offers
    TokenId id;
    double log_prob;
    double score;
  };
  struct Ending {
    int node;
    int length;       // of the node's path, without the start token
    TokenId last_id;  // the end token, the token at the limit, or kNoToken if all were banned
    double score;
  };

  void absorb_attention(const StepOutput& output, int first_row);
  void list_candidates(const StepOutput& output, int first_row);
  bool ends(const Candidate& candidate) const;
  void extend(const Candidate& candidate, BeamState& beam);
  void finish(const Candidate& candidate);
  bool is_settled() const;
  double final_score(const Candidate& candidate) const;
  double length_penalty() const;
  double coverage_penalty(const BeamState& beam) const;
  Hypothesis to_hypothesis(const Ending& ending) const;

  Request request_;
  SearchOptions options_;
  AttentionWanted wanted_;
  const TextCodec& codec_;
  TokenId end_id_;
  SentenceRules rules_;
  int step_limit_;
  Random random_;
  std::vector<float> uniforms_;  // `beam_size` for each step

  int steps_ = 0;
  double length_penalty_ = 1;  // of this step
  BeamTree tree_;
  // Beams beyond the count keep their memory for later steps.
  std::vector<BeamState> live_, next_;
  std::size_t live_count_ = 0;
  std::vector<Candidate> candidates_;
  std::vector<Candidate> best_offers_;  // the best that each beam has left, during a merge
  std::array<std::vector<float>, kProbes> attention_;  // [nodes, source tokens], where wanted
  std::vector<Ending> endings_;
  double best_score_per_token_ = 0;
};

}  // namespace onmt
