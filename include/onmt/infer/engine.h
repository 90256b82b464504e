// Translates, scores and encodes token ids on one device.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "onmt/backend/arena.h"
#include "onmt/backend/uploader.h"
#include "onmt/infer/search_options.h"
#include "onmt/model/transformer.h"
#include "onmt/text/codec.h"

namespace onmt {

// One model of an ensemble, with its weights on the engine's device.
struct Member {
  const Transformer* model = nullptr;
  Weights weights;
};

struct Request {
  TokenIds source;           // never empty, nor longer than the position table
  TokenIds target;           // the forced start of a translation, or the sentence to score
  std::uint64_t number = 0;  // keys the request's random draws
};

// Attention to the source, to be kept with each hypothesis.
struct AttentionWanted {
  bool last_layer = false;  // its first head
  bool alignment = false;
  int alignment_layer = -3;  // negative counts from the end
  int alignment_heads = 0;   // 0 means all
};

struct Hypothesis {
  TokenIds ids;      // without the end token
  double score = 0;  // the log-probability after penalties
  bool cut = false;  // by the length limit
  // [steps, source tokens], where wanted. The end token has a row too.
  std::vector<float> attention, alignment;
};
// `n_best` of them, best first.
using Hypotheses = std::vector<Hypothesis>;

class Decoder;

// Translates, scores and encodes id sequences on one device, choosing the batches itself. Results
// come in the order of the requests. The back end, arena, models and codec must outlive it.
class Engine {
 public:
  Engine(Backend& backend, Arena& arena, std::vector<Member> members, const TextCodec& codec,
         BatchLimit limit = {});
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  std::vector<Hypotheses> translate(std::span<const Request> requests, const SearchOptions& options,
                                    const AttentionWanted& wanted = {});
  // Each target as a hypothesis whose score is its log-probability, end token included.
  std::vector<Hypothesis> score(std::span<const Request> requests,
                                const AttentionWanted& wanted = {});
  // [requests, hidden_size]: the mean of the encoder's output, or its first row.
  std::vector<float> pool(std::span<const Request> requests, bool first_row_only);

 private:
  std::vector<Hypothesis> score_by_steps(std::span<const Request> requests,
                                         const AttentionWanted& wanted);

  Backend& backend_;
  Arena& arena_;
  std::vector<Member> members_;
  const TextCodec& codec_;
  BatchLimit limit_;
  Uploader uploader_;
  std::unique_ptr<Decoder> decoder_;
  std::size_t free_bytes_;  // when it was made, so that batches do not depend on earlier calls
};

}  // namespace onmt
