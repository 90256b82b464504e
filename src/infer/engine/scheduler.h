// Continuous batching: runs many sentences' searches side by side.
#pragma once

#include <list>
#include <string>
#include <unordered_map>
#include <vector>

#include "infer/engine/capacity.h"
#include "infer/engine/chunked_search.h"
#include "infer/engine/decoder.h"

namespace onmt {

// Sentences of one ChunkKind and priority form a queue with batches of its own, and the queues take
// turns on the device. A sentence leaves its batch when it is finished, and waiting ones join as
// soon as there is room for a worthwhile pass of the encoder.
//
// A sentence joins with the cache slots that it is expected to need, not with its worst case. If
// the cache runs out, the newest sentence of the lowest priority goes back to wait, and later
// begins again.
class Scheduler {
 public:
  struct Counts {
    int most_running = 0;  // sentences at a time
    int requeued = 0;
  };

  Scheduler(Decoder& decoder, const Capacity& capacity);

  // See Engine. Tickets must rise.
  void submit(Ticket ticket, Search search);
  std::vector<SearchOutcome> step();
  void cancel(Ticket ticket);
  bool idle() const { return sentences_.empty(); }

  const Counts& counts() const { return counts_; }

 private:
  struct Queue;
  struct Batch;
  struct Sentence {
    Ticket ticket;
    ChunkedSearch chunked;
    Queue* queue;
    int reserved_slots;
    Batch* batch = nullptr;  // null while it waits
    RowPool::Run source;
    bool wants_own_pass = false;  // through the encoder
    bool shared_its_pass = false;

    int beams() const { return chunked.search().options().beam_size; }
    // Whether it keeps its memory when the two compete.
    bool precedes(const Sentence& other) const;
  };
  using Sentences = std::list<Sentence>;
  struct Batch {
    DecodeChunk chunk;
    Sentences sentences;
    int beams = 0;
    int tokens = 0;
  };
  struct Queue {
    ChunkKind kind;
    int priority;
    Sentences waiting;         // by ticket
    std::list<Batch> batches;  // the next to run is first
    int running = 0;           // sentences in the batches
    // The work that it has had, over its priority's weight. The queue with the least is next.
    double virtual_time;
  };

  bool take_turn(Queue& queue);
  void launch(Batch& batch);
  void advance(Batch& batch, std::span<const StepOutput> outputs);
  void collect();

  int places(const Batch& batch, const Sentence& sentence) const;
  int admit(Queue& queue, Batch& batch);
  void grow_for_waiting(const Queue& queue, int sentences);
  bool make_room_for_first(Queue& queue);
  int admit_pass(Queue& queue, Batch& batch);
  void make_room_for_chunk(Batch& batch);
  Sentence* last_running();

  void leave_batch(Sentence& sentence);
  void requeue(Sentence& sentence);
  void end(Sentence& sentence, Hypotheses hypotheses, std::string failure);

  Decoder& decoder_;
  Capacity capacity_;
  SlotPool slots_;
  RowPool source_rows_;
  int reserved_slots_ = 0;
  int running_ = 0;  // sentences in all batches
  std::list<Queue> queues_;
  std::unordered_map<Ticket, Sentences::iterator> sentences_;
  Batch* on_device_ = nullptr;
  double virtual_time_ = 0;  // of the last turn
  std::vector<SearchOutcome> outcomes_;
  Counts counts_;
};

}  // namespace onmt
