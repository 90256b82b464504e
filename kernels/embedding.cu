// Embedding lookup and its gradient.
#include "kernels/launchers.h"
#include "kernels/threads.cuh"

namespace onmt::kernels {
namespace {

// One thread per octet of the result.
ONMT_KERNEL(kFlatThreads, 4) embed_kernel(EmbedArgs args) {
  const auto [row, col] = own_octet(args.out.cols);
  if (row >= args.out.rows) return;
  const int id = args.ids[row];
  Octet value;
  if (id >= 0) {
    if (args.position_table) value = read(args.position_table, args.positions[row], col);
    value.add_scaled(read(args.table, id, col), args.scale);
    value = OctetDropout(args.dropout, row, col)(value);
  }
  write(args.out, row, col, value);
}

// The backward pass cuts the rows, in order of id, into segments, so that a frequent word does not
// leave one thread with hundreds of rows. An id belongs to the segment in which it first occurs.
// A segment that starts in the middle of an id leaves that part as its carry for a second kernel.
constexpr int kSegmentRows = 8;

ONMT_DEVICE int id_at(const EmbedBackwardArgs& args, int place) {
  return place < 0 ? -1 : args.ids[args.rows_by_id[place]];
}

// The id that the segment continues, or a negative number.
ONMT_DEVICE int carried_id(const EmbedBackwardArgs& args, int segment) {
  const int id = id_at(args, segment * kSegmentRows);
  return id == id_at(args, segment * kSegmentRows - 1) ? id : -1;
}

ONMT_DEVICE void add_to_table(const EmbedBackwardArgs& args, int id, int col, const Octet& sum) {
  Octet gradient = unpack(fetch<DType::kF32>(args.d_table, id, col));
  gradient.add_scaled(sum, args.scale);
  store(args.d_table, id, col, pack<DType::kF32>(gradient));
}

// One thread per segment and octet.
ONMT_KERNEL(kFlatThreads, 4) embed_segments_kernel(EmbedBackwardArgs args, Matrix carries) {
  const auto [segment, col] = own_octet(carries.cols);
  if (segment >= carries.rows) return;
  const int carried = carried_id(args, segment);
  const int end = min((segment + 1) * kSegmentRows, args.d_out.rows);
  Octet sum;
#pragma unroll 1
  for (int place = segment * kSegmentRows; place < end; ++place) {
    const int row = args.rows_by_id[place];
    const int id = args.ids[row];
    const int next_id = place + 1 < end ? id_at(args, place + 1) : -1;
    if (id < 0) continue;
    sum += OctetDropout(args.dropout, row, col)(read(args.d_out, row, col));
    if (next_id == id) continue;
    if (id == carried) {
      store(carries, segment, col, pack<DType::kF32>(sum));
    } else {
      add_to_table(args, id, col, sum);
    }
    sum = {};
  }
}

// The same threads. The first segment that carries an id adds all of that id's carries.
ONMT_KERNEL(kFlatThreads, 4) embed_carries_kernel(EmbedBackwardArgs args, Matrix carries) {
  const auto [first, col] = own_octet(carries.cols);
  if (first >= carries.rows) return;
  const int id = carried_id(args, first);
  if (id < 0 || carried_id(args, first - 1) == id) return;
  // Bisection finds the end of the run, so that the loads of the sum do not wait for each other.
  int last = first;
  for (int beyond = carries.rows; beyond - last > 1;) {
    const int middle = (last + beyond) / 2;
    if (id_at(args, middle * kSegmentRows) == id) {
      last = middle;
    } else {
      beyond = middle;
    }
  }
  Octet sum;
#pragma unroll 4
  for (int segment = first; segment <= last; ++segment) {
    sum += unpack(fetch<DType::kF32>(carries, segment, col));
  }
  add_to_table(args, id, col, sum);
}

Matrix carries_of(const EmbedBackwardArgs& args, void* scratch) {
  return float_matrix(scratch, ceil_div(args.d_out.rows, kSegmentRows), args.d_out.cols);
}

}  // namespace

void embed(const EmbedArgs& args, cudaStream_t stream) {
  launch("embed", embed_kernel, thread_per_octet(args.out.rows, args.out.cols), stream, args);
}

std::size_t scratch_bytes(const EmbedBackwardArgs& args) {
  return carries_of(args, nullptr).elements() * sizeof(float);
}

void embed_backward(const EmbedBackwardArgs& args, void* scratch, cudaStream_t stream) {
  if (!args.d_table) return;
  const Matrix carries = carries_of(args, scratch);
  const Geometry geometry = thread_per_octet(carries.rows, carries.cols);
  launch("embed_segments", embed_segments_kernel, geometry, stream, args, carries);
  launch("embed_carries", embed_carries_kernel, geometry, stream, args, carries);
}

}  // namespace onmt::kernels
