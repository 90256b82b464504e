// The training data as a sequence of updates.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onmt/data/corpora.h"
#include "onmt/data/options.h"
#include "onmt/data/update.h"

namespace onmt {

class TextCodec;

// For memory planning: a size at which a rank's batches seldom need splitting. Any limit will do
// that holds one sentence of `options.max_train_length` rows on each side.
BatchSize largest_micro_batch(const Corpora& corpora, const BatchOptions& options, int ranks);

struct StreamSetup {
  std::uint64_t seed = 0;
  std::string cursor;                // the last trained Update's; empty at the start of a run
  std::int64_t completed_steps = 0;  // for -accum_steps
  int ranks = 1;                     // over all processes
  int first_local_rank = 0;          // this process has this rank and the following ones
  int local_ranks = 1;
  BatchSize micro_batch_limit;  // anything larger is split
  // Each process tokenises only its ranks' part of the text, and gets the rest from the others.
  // Every rank of the job must then call `next` in step, with its AllGather.
  bool divides_work = false;
};

// Every rank's bytes in rank order, given this rank's; see Communicator::all_gather.
using AllGather = std::function<std::vector<std::string>(const std::string&)>;

// The training data as a sequence of updates, prepared ahead on other threads. An update's
// sentences depend only on the seed, the cursor and the options. A cursor stays valid when the
// ranks or the batch options change.
class UpdateStream {
 public:
  // `corpora` and `codec` must outlive the stream. Throws UserError if most of a corpus would be
  // dropped. To roll back, make a new stream.
  UpdateStream(const Corpora& corpora, const TextCodec& codec, const BatchOptions& options,
               const StreamSetup& setup);
  ~UpdateStream();
  UpdateStream(const UpdateStream&) = delete;
  UpdateStream& operator=(const UpdateStream&) = delete;

  // The next update of one local rank (from 0), or none after -single_pass or -max_epochs, which
  // all ranks see at the same step. Each rank may call it from its own thread.
  std::optional<Update> next(int local_rank = 0);
  std::optional<Update> next(int local_rank, const AllGather& all_gather);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onmt
