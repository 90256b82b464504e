// Translates, scores and encodes token ids on one device.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "onmt/backend/arena.h"
#include "onmt/backend/uploader.h"
#include "onmt/infer/constraint.h"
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
  // A higher priority never waits for a lower one's batch, and each level gets four times the work
  // of the one below. Levels do not share batches, so use few.
  int priority = 0;
  Constraints constraints;  // beside those that the search options ask for
  // If not empty, the output layer computes only these ids and those that the search needs, and
  // probabilities are normalised over them.
  TokenIds shortlist;
  bool aligned = false;  // its hypotheses get an `alignment`, even if those of others do not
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

// Names a submitted request.
using Ticket = std::uint64_t;

// The end of one request's search.
struct SearchOutcome {
  Ticket ticket = 0;
  Hypotheses hypotheses;  // empty after a failure
  std::string failure;    // what went wrong with this request alone; empty if nothing did
};

// The failure of a request for which the model gives NaN or infinity.
inline constexpr const char* kNotFinite =
    "the model's scores are not finite. If -precision fp32 gives the same, its weights are "
    "damaged or its training diverged; use an earlier checkpoint";

class Decoder;
class Scheduler;

// Translates, scores and encodes id sequences on one device, choosing the batches itself. The back
// end, arena, models and codec must outlive it. One thread uses it at a time.
class Engine {
 public:
  Engine(Backend& backend, Arena& arena, std::vector<Member> members, const TextCodec& codec,
         BatchLimit limit = {});
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Queues a search, which joins a running batch when there is room. Unless it is cancelled, some
  // later `step` returns its outcome, which is a failure if the request is malformed. Without
  // a target of its own, it is forced to begin with the codec's `target_start`.
  Ticket submit(Request request, const SearchOptions& options, const AttentionWanted& wanted = {});
  // Takes one batch a few tokens on, and returns the searches that have ended. If the device
  // fails, it forgets all requests and throws.
  std::vector<SearchOutcome> step();
  // Does nothing if the request's outcome has been returned.
  void cancel(Ticket ticket);
  // Whether no outcome is owed.
  bool idle() const;

  // The functions below need an idle engine. Their results are in the order of the requests.

  std::vector<SearchOutcome> translate_each(std::span<const Request> requests,
                                            const SearchOptions& options,
                                            const AttentionWanted& wanted = {});
  // The same, but throws RunError if a request fails.
  std::vector<Hypotheses> translate(std::span<const Request> requests, const SearchOptions& options,
                                    const AttentionWanted& wanted = {});
  // Each target as a hypothesis whose score is its log-probability, end token included, or NaN.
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
  std::unique_ptr<Scheduler> scheduler_;  // made by the first `submit`
  std::vector<SearchOutcome> refused_;    // for the next `step` to return
  Ticket last_ticket_ = 0;
};

}  // namespace onmt
