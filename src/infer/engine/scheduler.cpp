// Continuous batching: runs many sentences' searches side by side.
#include "infer/engine/scheduler.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "onmt/base/error.h"

namespace onmt {
namespace {

// New sentences wait until this share of the batch is free.
constexpr int kRefillDivisor = 4;
// A level of priority doubles a queue's share of the work twice.
constexpr int kDoublingsPerLevel = 2;
constexpr int kHighestLevel = 8;

}  // namespace

bool Scheduler::Sentence::precedes(const Sentence& other) const {
  if (queue->priority != other.queue->priority) return queue->priority > other.queue->priority;
  return ticket < other.ticket;
}

// The targets get two thirds of the memory, and the sources one.
Scheduler::Scheduler(Decoder& decoder, const Capacity& capacity)
    : decoder_(decoder),
      capacity_(capacity),
      slots_({capacity.pool_bytes / decoder.bytes_per_token() * 2 / 3,
              [&decoder](int size, int kept) { decoder.resize_cache(size, kept); }}),
      source_rows_({capacity.pool_bytes / decoder.bytes_per_token() / 3,
                    [&decoder](int size, int kept) { decoder.resize_memory(size, kept); }}) {}

void Scheduler::submit(Ticket ticket, Search search) {
  const ChunkKind kind = decoder_.kind_of(search);
  const int priority = std::clamp(search.request().priority, -kHighestLevel, kHighestLevel);
  auto queue = std::ranges::find_if(queues_, [&](const Queue& other) {
    return other.kind == kind && other.priority == priority;
  });
  if (queue == queues_.end()) {
    queue =
        queues_.insert(queue, {.kind = kind, .priority = priority, .virtual_time = virtual_time_});
    for (int i = 0; i < capacity_.batches; ++i) queue->batches.push_back({DecodeChunk(kind)});
  }
  ChunkedSearch chunked(std::move(search), kind);
  const int slots = chunked.expected_slots();
  sentences_[ticket] =
      queue->waiting.insert(queue->waiting.end(), {ticket, std::move(chunked), &*queue, slots});
}

void Scheduler::cancel(Ticket ticket) {
  const auto found = sentences_.find(ticket);
  if (found == sentences_.end()) return;
  Sentence& sentence = *found->second;
  Sentences& list = sentence.batch != nullptr ? sentence.batch->sentences : sentence.queue->waiting;
  if (sentence.batch != nullptr) leave_batch(sentence);
  list.erase(found->second);
  sentences_.erase(found);
}

std::vector<SearchOutcome> Scheduler::step() {
  queues_.sort([](const Queue& a, const Queue& b) {
    return std::pair(a.virtual_time, -a.priority) < std::pair(b.virtual_time, -b.priority);
  });
  const bool launched =
      std::ranges::any_of(queues_, [&](Queue& queue) { return take_turn(queue); });
  if (!launched || capacity_.batches == 1 || idle()) collect();
  queues_.remove_if([this](const Queue& queue) {
    return queue.waiting.empty() && queue.running == 0 &&
           std::ranges::none_of(queue.batches, [&](const Batch& b) { return &b == on_device_; });
  });
  return std::exchange(outcomes_, {});
}

// Launches a chunk of the queue's next batch that has sentences, if one has.
bool Scheduler::take_turn(Queue& queue) {
  for (int tried = 0; tried < capacity_.batches; ++tried) {
    Batch& batch = queue.batches.front();
    queue.batches.splice(queue.batches.end(), queue.batches, queue.batches.begin());
    if (on_device_ == &batch) collect();
    const int encoded_tokens = admit(queue, batch);
    make_room_for_chunk(batch);
    if (batch.sentences.empty()) continue;
    counts_.most_running = std::max(counts_.most_running, running_);
    const int work = encoded_tokens + round_up(batch.beams, kPadMultiple) * queue.kind.steps;
    virtual_time_ = std::max(virtual_time_, queue.virtual_time);
    queue.virtual_time = virtual_time_ + std::ldexp(work, -kDoublingsPerLevel * queue.priority);
    launch(batch);
    return true;
  }
  return false;
}

// Double buffering: the host prepares this batch before it waits for the one on the device, and
// advances that one's searches after this one has been launched.
void Scheduler::launch(Batch& batch) {
  batch.chunk.clear();
  for (Sentence& sentence : batch.sentences) {
    sentence.chunked.add_rows(sentence.source.first, slots_, batch.chunk);
  }
  decoder_.prepare(batch.chunk);
  Batch* earlier = std::exchange(on_device_, &batch);
  const auto outputs = earlier != nullptr ? decoder_.finish() : std::span<const StepOutput>();
  decoder_.launch();
  if (earlier != nullptr) advance(*earlier, outputs);
}

void Scheduler::collect() {
  if (on_device_ != nullptr) advance(*std::exchange(on_device_, nullptr), decoder_.finish());
}

void Scheduler::advance(Batch& batch, std::span<const StepOutput> outputs) {
  for (auto next = batch.sentences.begin(); next != batch.sentences.end();) {
    Sentence& sentence = *next++;
    sentence.chunked.advance(outputs, slots_);
    Search& search = sentence.chunked.search();
    if (!search.live().empty()) continue;
    if (Hypotheses best = search.take_best(); !best.empty()) {
      end(sentence, std::move(best), "");
    } else if (sentence.shared_its_pass) {
      // The NaN may be a neighbour's: attention kernels mask by a weight of 0, and 0 * NaN is NaN.
      sentence.wants_own_pass = true;
      requeue(sentence);
    } else {
      end(sentence, {}, kNotFinite);
    }
  }
}

// How many more sentences like this one the batch can take.
int Scheduler::places(const Batch& batch, const Sentence& sentence) const {
  const int places = std::min(capacity_.sentences - static_cast<int>(batch.sentences.size()),
                              (capacity_.beams - batch.beams) / sentence.beams());
  if (batch.sentences.empty()) return std::max(places, 1);
  return sentence.chunked.source_tokens() <= capacity_.tokens - batch.tokens ? places : 0;
}

// Returns the source tokens of the sentences that joined.
int Scheduler::admit(Queue& queue, Batch& batch) {
  if (queue.waiting.empty()) return 0;
  const Sentence& first = queue.waiting.front();
  const int full_batch = std::min(capacity_.sentences, capacity_.beams / first.beams());
  const auto spare = [](int free, int total) { return free >= total / kRefillDivisor; };
  const bool worthwhile = spare(places(batch, first), full_batch) &&
                          spare(capacity_.tokens - batch.tokens, capacity_.tokens) &&
                          spare(slots_.budget() - reserved_slots_, slots_.budget());
  if (queue.running > 0 && !worthwhile) return 0;
  grow_for_waiting(queue, std::max(full_batch, 1) * capacity_.batches - queue.running);
  int tokens = 0;
  while (!queue.waiting.empty() && places(batch, queue.waiting.front()) > 0 &&
         make_room_for_first(queue)) {
    tokens += admit_pass(queue, batch);
  }
  return tokens;
}

// Enlarges the pools once for all the sentences that are about to join.
void Scheduler::grow_for_waiting(const Queue& queue, int sentences) {
  int slots = reserved_slots_;
  int rows = source_rows_.in_use();
  for (auto next = queue.waiting.begin(); next != queue.waiting.end() && sentences-- > 0; ++next) {
    slots += std::min(next->reserved_slots, std::max(slots_.budget() - slots, 0));
    rows += next->chunked.source_tokens();
  }
  slots_.grow(slots, false);
  source_rows_.grow(rows + rows / 2 + kPadMultiple, false);  // gaps are left between sentences
}

// Only a queue that has nothing running may send others' sentences back for its own.
bool Scheduler::make_room_for_first(Queue& queue) {
  Sentence& first = queue.waiting.front();
  const int rows = round_up(first.chunked.source_tokens(), kPadMultiple);
  try {
    while (true) {
      const bool alone = running_ == 0;
      const int slots = reserved_slots_ + first.reserved_slots;
      const bool has_rows = source_rows_.find(rows).count >= rows;
      if (has_rows && slots <= slots_.size()) return true;
      if (slots_.grow(slots, alone)) continue;
      if (!has_rows && source_rows_.grow(alone ? rows : source_rows_.size() + rows, alone))
        continue;
      if (queue.running > 0 || !first.precedes(*last_running())) return false;
      requeue(*last_running());
    }
  } catch (const OutOfMemory& error) {
    end(first, {}, error.what());
    return false;
  }
}

// Encodes the first waiting sentence, for which there is room, and those after it that fit in the
// same pass and the same run of rows. Returns their tokens.
int Scheduler::admit_pass(Queue& queue, Batch& batch) {
  Sentence& first = queue.waiting.front();
  const int length = first.chunked.source_tokens();
  const int half_pass = std::min(length * places(batch, first), capacity_.pass_tokens) / 2;
  const RowPool::Run run = source_rows_.find(round_up(std::max(length, half_pass), kPadMultiple));
  SeqPacker sources;
  const auto may_follow = [&](const Sentence& next) {
    const int tokens = sources.tokens() + next.chunked.source_tokens();
    return !first.wants_own_pass && !next.wants_own_pass && places(batch, next) > 0 &&
           tokens <= capacity_.pass_tokens && round_up(tokens, kPadMultiple) <= run.count &&
           reserved_slots_ + next.reserved_slots <= slots_.size();
  };
  do {
    Sentence& sentence = queue.waiting.front();
    batch.sentences.splice(batch.sentences.end(), queue.waiting, queue.waiting.begin());
    sentence.batch = &batch;
    sentence.source = {run.first + sources.tokens(), sentence.chunked.source_tokens()};
    first.shared_its_pass = sentence.shared_its_pass = &sentence != &first;
    sentence.chunked.search().start();
    sources.add(sentence.chunked.search().request().source);
    source_rows_.mark(sentence.source, true);
    reserved_slots_ += sentence.reserved_slots;
    batch.beams += sentence.beams();
    batch.tokens += sentence.source.count;
    ++queue.running;
    ++running_;
  } while (!queue.waiting.empty() && may_follow(queue.waiting.front()));
  const int tokens = sources.tokens();
  decoder_.remember(sources, run.first);
  return tokens;
}

void Scheduler::make_room_for_chunk(Batch& batch) {
  while (true) {
    int wanted = slots_.in_use();
    for (Sentence& sentence : batch.sentences) {
      const int fresh = sentence.chunked.slots_for_next_chunk();
      const int excess =
          std::max(sentence.chunked.slots_held() + fresh - sentence.reserved_slots, 0);
      sentence.reserved_slots += excess;
      reserved_slots_ += excess;
      wanted += fresh;
    }
    if (wanted <= slots_.size()) return;
    try {
      if (slots_.grow(wanted, running_ == 1)) continue;
    } catch (const OutOfMemory& error) {
      return end(batch.sentences.front(), {}, error.what());
    }
    if (on_device_ != nullptr) {
      collect();  // which frees slots
    } else {
      requeue(*last_running());
    }
  }
}

Scheduler::Sentence* Scheduler::last_running() {
  Sentence* last = nullptr;
  for (Queue& queue : queues_) {
    for (Batch& batch : queue.batches) {
      for (Sentence& sentence : batch.sentences) {
        if (last == nullptr || last->precedes(sentence)) last = &sentence;
      }
    }
  }
  return last;
}

// Gives back its memory. The device may still be using that, but runs its work in order.
void Scheduler::leave_batch(Sentence& sentence) {
  Batch& batch = *std::exchange(sentence.batch, nullptr);
  sentence.chunked.stop(slots_);
  source_rows_.mark(sentence.source, false);
  reserved_slots_ -= sentence.reserved_slots;
  batch.beams -= sentence.beams();
  batch.tokens -= sentence.source.count;
  --sentence.queue->running;
  --running_;
}

void Scheduler::requeue(Sentence& sentence) {
  Sentences& waiting = sentence.queue->waiting;
  const auto place = std::ranges::find_if(
      waiting, [&](const Sentence& other) { return other.ticket > sentence.ticket; });
  waiting.splice(place, sentence.batch->sentences, sentences_.at(sentence.ticket));
  leave_batch(sentence);
  ++counts_.requeued;
}

void Scheduler::end(Sentence& sentence, Hypotheses hypotheses, std::string failure) {
  outcomes_.push_back({sentence.ticket, std::move(hypotheses), std::move(failure)});
  cancel(sentence.ticket);
}

}  // namespace onmt
