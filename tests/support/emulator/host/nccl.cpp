// The stand-in for NCCL, between the cards of one process.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/cuda/vendor/nccl_api.h"
#include "onmt/base/dtype.h"
#include "onmt/base/stopwatch.h"
#include "support/emulator/host/streams.h"

using namespace onmt;            // NOLINT(google-build-using-namespace)
using namespace onmt::emulator;  // NOLINT(google-build-using-namespace)

namespace onmt::emulator {

enum class NcclKind { kAllReduce, kReduceScatter, kAllGather };

struct NcclSum {
  NcclKind kind = NcclKind::kAllReduce;
  DType dtype = DType::kF32;
  std::size_t count = 0;            // of each input
  std::vector<const void*> inputs;  // by rank
  std::vector<void*> outputs;
  std::shared_ptr<JointWork> joint = std::make_shared<JointWork>();
};

struct NcclGroup {
  std::vector<Card*> cards;  // by rank; null until it has joined
  // Those that some rank has yet to call, by their number.
  std::map<std::uint64_t, std::shared_ptr<NcclSum>> open_sums;

  bool complete() const { return std::ranges::count(cards, nullptr) == 0; }
};

}  // namespace onmt::emulator

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct ncclComm {
  std::shared_ptr<NcclGroup> group;
  int rank = 0;
  bool blocking = true;
  std::uint64_t sums = 0;
  // A non-blocking call is in no stream until the caller has polled for its completion.
  std::function<void()> unfinished_call;
  Stopwatch age;
};

namespace {

ncclResult_t nccl_call(const std::function<void(Session&)>& body) {
  const cudaError_t status = attempt(body);
  if (status == cudaSuccess) return ncclSuccess;
  return status == cudaErrorInvalidValue ? ncclInvalidUsage : ncclUnhandledCudaError;
}

// Partial sums are rounded to the wire's type at each hop, as in a ring.
void add_up(const NcclSum& sum) {
  std::vector<float> total(sum.count);
  std::vector<float> part(sum.count);
  std::vector<std::byte> wire(sum.count * size_of(sum.dtype));
  const std::size_t ranks = Session::machine().has(Fault::kWrongSum) ? 1 : sum.inputs.size();
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    to_floats(sum.inputs[rank], sum.dtype, part.data(), sum.count);
    std::ranges::transform(total, part, total.begin(), std::plus());
    from_floats(total.data(), wire.data(), sum.dtype, sum.count);
    to_floats(wire.data(), sum.dtype, total.data(), sum.count);
  }
  const bool scatter = sum.kind == NcclKind::kReduceScatter;
  const std::size_t bytes = wire.size() / (scatter ? sum.outputs.size() : 1);
  for (std::size_t rank = 0; rank < sum.outputs.size(); ++rank) {
    std::memcpy(sum.outputs[rank], &wire[scatter ? rank * bytes : 0], bytes);
  }
}

void gather(const NcclSum& sum) {
  const std::size_t bytes = sum.count * size_of(sum.dtype);
  for (void* output : sum.outputs) {
    for (std::size_t rank = 0; rank < sum.inputs.size(); ++rank) {
      std::memmove(static_cast<std::byte*>(output) + rank * bytes, sum.inputs[rank], bytes);
    }
  }
}

struct SumRequest {
  NcclKind kind;
  const void* input;
  void* output;
  std::size_t count;
  DType dtype = DType::kF32;
};

void enqueue_sum(ncclComm& comm, const SumRequest& request, Stream& stream) {
  NcclGroup& group = *comm.group;
  const std::size_t ranks = group.cards.size();
  const std::uint64_t number = comm.sums++;
  std::shared_ptr<NcclSum>& slot = group.open_sums[number];
  if (!slot) slot = std::make_shared<NcclSum>(NcclSum{request.kind, request.dtype, request.count});
  const std::shared_ptr<NcclSum> sum = slot;
  insist(sum->kind == request.kind && sum->dtype == request.dtype && sum->count == request.count,
         "ranks disagree on a collective's kind, count or type");
  sum->inputs.resize(ranks);
  sum->outputs.resize(ranks);
  sum->inputs[comm.rank] = request.input;
  sum->outputs[comm.rank] = request.output;

  Machine& machine = Session::machine();
  if (number == 1 && machine.has(Fault::kStuckCard) && &stream.card == &machine.cards.back()) {
    stream.card.stuck = true;
  }
  JointWork& joint = *sum->joint;
  joint.ranks = ranks;
  joint.arrivals.push_back(stream.end());
  stream.pending.emplace_back(sum->joint);
  if (joint.arrivals.size() < ranks) return;
  joint.run = [all =
                   NcclSum{sum->kind, sum->dtype, sum->count, sum->inputs, sum->outputs, nullptr}] {
    all.kind == NcclKind::kAllGather ? gather(all) : add_up(all);
  };
  group.open_sums.erase(number);
}

ncclComm* join_group(const std::shared_ptr<NcclGroup>& group, int ranks, int rank, Card& card) {
  if (group->cards.empty()) group->cards.resize(ranks);
  insist(std::ssize(group->cards) == ranks && rank >= 0 && rank < ranks &&
             group->cards[rank] == nullptr,
         "ranks disagree on a communicator's size, or a rank joined twice");
  insist(std::ranges::count(group->cards, &card) == 0, "one card is in a communicator twice");
  group->cards[rank] = &card;
  return new ncclComm{group, rank};
}

// Where the buffers overlap, NCCL allows only the smaller to be this rank's piece of the larger.
void check_buffers(const ncclComm& comm, const SumRequest& request, Card& card) {
  const std::size_t ranks = comm.group->cards.size();
  const std::size_t input_bytes = request.count * size_of(request.dtype);
  std::size_t output_bytes = input_bytes;
  if (request.kind == NcclKind::kReduceScatter) output_bytes /= ranks;
  if (request.kind == NcclKind::kAllGather) output_bytes *= ranks;
  insist(card.memory.holds(request.input, input_bytes) &&
             card.memory.holds(request.output, output_bytes),
         "a collective leaves its device allocation");
  const auto input = reinterpret_cast<std::uintptr_t>(request.input);
  const auto output = reinterpret_cast<std::uintptr_t>(request.output);
  const std::size_t piece =
      input_bytes == output_bytes ? 0 : comm.rank * std::min(input_bytes, output_bytes);
  insist(input + input_bytes <= output || output + output_bytes <= input ||
             (input_bytes < output_bytes ? input - output : output - input) == piece,
         "a collective's buffers overlap, but not as NCCL's in-place form");
}

ncclResult_t collective(SumRequest request, ncclDataType_t type, ncclRedOp_t operation,
                        ncclComm_t comm, cudaStream_t handle) {
  const ncclResult_t result = nccl_call([&](Session& session) {
    Stream& stream = stream_on_current_card(session, handle);
    stream.forbid_capture("a collective was captured, which can deadlock several cards");
    insist(comm->group->complete() && !comm->unfinished_call,
           "an NCCL call was made before the previous one had completed");
    insist(comm->group->cards[comm->rank] == &stream.card, "a communicator of another card");
    insist(operation == ncclSum && (type == ncclFloat32 || type == ncclBfloat16),
           "only sums of fp32 and bf16 are modelled");
    request.dtype = type == ncclFloat32 ? DType::kF32 : DType::kBF16;
    check_buffers(*comm, request, stream.card);
    if (comm->blocking) return enqueue_sum(*comm, request, stream);
    comm->unfinished_call = [comm, request, &stream] { enqueue_sum(*comm, request, stream); };
  });
  return result == ncclSuccess && !comm->blocking ? ncclInProgress : result;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "unhandled cuda error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return nccl_call([&](Session& session) {
    const std::string name = fmt::format("virtual group {}", session->nccl_groups.size());
    session->nccl_groups[name] = std::make_shared<NcclGroup>();
    *id = {};
    name.copy(id->internal, name.size());
  });
}

// It uses the thread's current card, and so opens the first one if the thread chose none.
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const bool blocking = config == nullptr || config->blocking != 0;
  const ncclResult_t result = nccl_call([&](Session& session) {
    const auto found = session->nccl_groups.find(id.internal);
    insist(found != session->nccl_groups.end(), "the NCCL id is not from this process");
    *comm = join_group(found->second, ranks, rank, session->current());
    (*comm)->blocking = blocking;
    while (blocking && !(*comm)->group->complete()) session.pause();
  });
  return result == ncclSuccess && !blocking ? ncclInProgress : result;
}

// The trap: it ends by choosing the caller's previous device again, which opens it.
ncclResult_t ncclCommInitAll(ncclComm_t* comms, int count, const int* devices) {
  return nccl_call([&](Session& session) {
    const auto group = std::make_shared<NcclGroup>();
    for (int rank = 0; rank < count; ++rank) {
      comms[rank] = join_group(group, count, rank, session->open(devices[rank]));
    }
    session->current();
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  bool complete = false;
  const ncclResult_t result = nccl_call([&](Session& session) {
    complete = comm->group->complete() &&
               (!session->has(Fault::kSlowNcclStart) || comm->age.seconds() > 2);
    if (const auto call = std::exchange(comm->unfinished_call, nullptr)) call();
  });
  *state = result == ncclSuccess && !complete ? ncclInProgress : result;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t handle) {
  return collective({NcclKind::kAllReduce, input, output, count}, type, operation, comm, handle);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, std::size_t output_count,
                               ncclDataType_t type, ncclRedOp_t operation, ncclComm_t comm,
                               cudaStream_t handle) {
  const std::size_t count = output_count * comm->group->cards.size();
  return collective({NcclKind::kReduceScatter, input, output, count}, type, operation, comm,
                    handle);
}

ncclResult_t ncclAllGather(const void* input, void* output, std::size_t input_count,
                           ncclDataType_t type, ncclComm_t comm, cudaStream_t handle) {
  return collective({NcclKind::kAllGather, input, output, input_count}, type, ncclSum, comm,
                    handle);
}

// This rank's unfinished sums end at once. As in NCCL, the other ranks go on waiting.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return nccl_call([&](Session& /*session*/) {
    Card& card = *comm->group->cards[comm->rank];
    card.stuck = false;
    for (const std::shared_ptr<Stream>& stream : card.streams) {
      for (Operation& operation : stream->pending) {
        const auto* joint = std::get_if<std::shared_ptr<JointWork>>(&operation);
        if (joint == nullptr) continue;
        ++(*joint)->ranks;  // one more than will ever arrive
        operation = StreamPoint{};
      }
    }
    delete comm;
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
