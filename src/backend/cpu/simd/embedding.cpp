// Embedding lookup, its gradient, and sentence pooling.
#include "backend/cpu/simd/dropout.h"
#include "backend/cpu/simd/gemm/int8.h"
#include "backend/cpu/simd/gemm/panels.h"
#include "backend/cpu/simd/ops.h"

ONMT_SIMD_BEGIN
namespace {

// Where an embedding's rows are read. A packed copy serves wherever that lets a mapped table stay
// out of memory. int8 always reads its own, so that no result depends on what has run before.
class EmbeddingRows {
 public:
  EmbeddingRows(Context& context, const Matrix& table) : table_(table) {
    const Precision precision = context.settings().precision;
    if (precision == Precision::kInt8) {
      int8_ = pack_int8(context, table);
    } else if (precision == Precision::kFp32) {
      packed_.data = context.weights().copy_of_mapped(table, Packing::kTransposed);
    }
  }

  // `room` has two rows.
  const float* row(int id, const Matrix& room) const {
    float* out = room.row<float>(0);
    if (int8_.data != nullptr) {
      int8_.read_row(id, out, reinterpret_cast<std::int8_t*>(room.row<float>(1)));
      return out;
    }
    if (packed_.data == nullptr) return table_.row<float>(id);
    for (int first = 0; first < packed_.depth; first += packed_.depth_block) {
      const float* column = packed_.panel(first, id - id % kTileCols) + id % kTileCols;
      for (int word = 0; word < packed_.block_depth(first); ++word) {
        out[first + word] = column[std::ptrdiff_t{word} * kTileCols];
      }
    }
    return out;
  }

 private:
  const Matrix& table_;
  Int8Panels int8_{};
  Panels packed_{WordKind::kFp32, table_.cols, table_.rows};
};

}  // namespace

void run(Context& context, const EmbedArgs& args) {
  const int cols = args.out.cols;
  const EmbeddingRows table(context, args.table);
  context.for_ranges(args.out.rows, cols, [&](Range rows, Scratch& scratch) HWY_ATTR {
    const Matrix room = scratch.matrix(2, cols);
    RowMask mask(args.dropout, cols, scratch);
    for (int row = rows.first; row < rows.end; ++row) {
      const int id = args.ids[row];
      if (id < 0) {
        zero_rows(args.out, {row, row + 1});
        continue;
      }
      const float* word = table.row(id, room);
      const float* position =
          args.position_table ? args.position_table.row<float>(args.positions[row]) : nullptr;
      const KeptValues kept = mask.draw(row, cols);
      for (int col = 0; col < cols; col += kLanes) {
        const Vec value = hn::MulAdd(load(word + col, cols - col), splat(args.scale),
                                     load_optional(position, col, cols));
        store(kept.apply(value, col), args.out.row<float>(row) + col, cols - col);
      }
    }
  });
}

void run(Context& context, const EmbedBackwardArgs& args) {
  if (!args.d_table) return;
  const int rows = args.d_out.rows;
  const int cols = args.d_out.cols;
  const auto id_at = [&](int place) { return args.ids[args.rows_by_id[place]]; };
  // All rows of an id go to the task in whose range the first of them lies.
  const auto next_start = [&](int place) {
    while (place > 0 && place < rows && id_at(place) == id_at(place - 1)) ++place;
    return place;
  };
  context.for_ranges(rows, cols, [&](Range places, Scratch& scratch) HWY_ATTR {
    RowMask mask(args.dropout, cols, scratch);
    const int end = next_start(places.end);
    for (int place = next_start(places.first); place < end; ++place) {
      if (id_at(place) < 0) continue;
      const int row = args.rows_by_id[place];
      float* d_word = args.d_table.row<float>(id_at(place));
      const KeptValues kept = mask.draw(row, cols);
      for (int col = 0; col < cols; col += kLanes) {
        const Vec d_out = load(args.d_out.row<float>(row) + col, cols - col);
        add_into(kept.apply(d_out, col) * splat(args.scale), d_word + col, cols - col);
      }
    }
  });
}

void run(Context& context, const PoolArgs& args) {
  const int cols = args.in.cols;
  const std::size_t cost = static_cast<std::size_t>(cols) * args.layout.longest;
  context.for_ranges(args.layout.sentences, cost, [&](Range part, Scratch& /*scratch*/) HWY_ATTR {
    for (int sentence = part.first; sentence < part.end; ++sentence) {
      const int first = args.layout.offsets[sentence];
      const int end = args.first_row_only ? first + 1 : args.layout.offsets[sentence + 1];
      for (int col = 0; col < cols; col += kLanes) {
        Vec sum = zeros();
        for (int row = first; row < end; ++row) {
          sum += load(args.in.row<float>(row) + col, cols - col);
        }
        store(sum / splat(static_cast<float>(end - first)), args.out.row<float>(sentence) + col,
              cols - col);
      }
    }
  });
}

ONMT_SIMD_END
