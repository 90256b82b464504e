// Tiles of 16-bit values in the layouts that Tensor Core instructions take.
#pragma once

#include "kernels/attention.cuh"

// Tiles of 16 rows of one head, held in the registers of one warp as Tensor Core operands.
//
// With g = lane / 4 and t = lane % 4, a lane holds rows g and g + 8, and of each chunk of 32
// columns the octet t: 16-byte loads, straight from global memory. Word w of the four lanes of a
// row then acts as 8 neighbouring columns, although they lie apart. That is harmless: a dot product
// does not depend on the order of its terms, and a product with a tile on the right comes out in
// the same scattered order, which makes its stores 16 bytes wide as well.
namespace onmt::kernels {

inline constexpr int kTileRows = 16;
inline constexpr int kChunkCols = 32;

// The lane's row in the upper (0) or lower (1) half of a tile.
ONMT_DEVICE int tile_row(int half) {
  return lane_index() / 4 + half * 8;
}

// Combines the four lanes that share a row.
template <typename T, typename Combine>
ONMT_DEVICE T across_row(T value, Combine combine) {
  return warp_reduce(value, combine, 1, 4);
}

// A head's columns. Chunk c of a tile is chunk c ^ chunk_flip of the head.
struct HeadColumns {
  int head;
  int stride;
  int chunk_flip = 0;

  ONMT_DEVICE int chunk_col(int chunk) const { return (chunk ^ chunk_flip) * kChunkCols; }
  ONMT_DEVICE bool holds(int chunk) const { return lane_col() < stride - chunk_col(chunk); }

  // Of the lane's octet in a 16-bit matrix. All of a tile's addresses are short steps from one.
  ONMT_DEVICE char* address(const Matrix& matrix, const RowRange& rows, int half, int chunk) const {
    char* const first =
        address_of(matrix, DType::kF16, rows.first + tile_row(0), head * stride + lane_col());
    return first + static_cast<unsigned>(half * 16 * matrix.stride) + 2 * chunk_col(chunk);
  }

 private:
  static ONMT_DEVICE int lane_col() { return lane_index() % 4 * kOctet; }
};

template <DType kType, int kChunks>
struct Tile {
  Packed<kType> octets[2][kChunks];

  // Rows past `rows.count` and columns past the head are zero.
  static ONMT_DEVICE Tile of(const Matrix& matrix, const RowRange& rows,
                             const HeadColumns& columns) {
    Tile tile;
    ONMT_UNROLLED(half, 2) ONMT_UNROLLED(chunk, kChunks) {
      if (tile_row(half) >= rows.count || !columns.holds(chunk)) continue;
      tile.octets[half][chunk].part[0] = load16(columns.address(matrix, rows, half, chunk));
    }
    return tile;
  }
  ONMT_DEVICE std::uint32_t word(int half, int chunk, int index) const {
    return octets[half][chunk].part[0].word[index];
  }
};

// A tile's first chunks, as the right operand of a product that sums over its rows.
template <int kChunks>
struct TransposedTile {
  std::uint32_t words[kChunks][4][2];

  template <DType kType, int kTileChunks>
  static ONMT_DEVICE TransposedTile of(const Tile<kType, kTileChunks>& tile) {
    TransposedTile transposed;
    ONMT_UNROLLED(chunk, kChunks) ONMT_UNROLLED(w, 4) ONMT_UNROLLED(half, 2) {
      transposed.words[chunk][w][half] = transpose_8x8(tile.word(half, chunk, w));
    }
    return transposed;
  }
};

// Shared memory through which one warp passes its registers to the same lanes of another. The
// lanes lie side by side, so there are no bank conflicts.
template <typename Registers>
struct Stash {
  static constexpr int kParts = sizeof(Registers) / sizeof(Words4);
  struct Parts {
    Words4 part[kParts];
  };
  // This also completes the type, which CUDA 12's nvcc does not do for a bit cast.
  static_assert(sizeof(Parts) == sizeof(Registers));

  Words4 part[kParts][kWarpSize];

  ONMT_DEVICE void put(const Registers& registers) {
    const auto own = __builtin_bit_cast(Parts, registers);
    ONMT_UNROLLED(i, kParts) part[i][lane_index()] = own.part[i];
  }
  ONMT_DEVICE Registers get() const {
    Parts own;
    ONMT_UNROLLED(i, kParts) own.part[i] = part[i][lane_index()];
    return __builtin_bit_cast(Registers, own);
  }
};

// 16 x 16 floats. A lane's elements 0 to 7 lie at row tile_row(half(e)) and column
// first_col() + cols_ahead(e).
struct Square {
  float part[2][4] = {};

  static ONMT_DEVICE int half(int element) { return element / 2 % 2; }
  static ONMT_DEVICE int first_col() { return lane_index() % 4 * 2; }
  static ONMT_DEVICE int cols_ahead(int element) { return element / 4 * 8 + element % 2; }
  ONMT_DEVICE float& operator[](int element) { return part[element / 4][element % 4]; }
  ONMT_DEVICE float operator[](int element) const { return part[element / 4][element % 4]; }

  // Of the lane's upper and lower row. The whole warp must call it.
  ONMT_DEVICE float2 diagonal() const {
    const int ahead = tile_row(0) - first_col();
    float2 own = {0, 0};
    if (ahead == 0) own = {part[0][0], part[1][2]};
    if (ahead == 1) own = {part[0][1], part[1][3]};
    return across_row(own, Sum());
  }

  // Lane i gets the sum of the elements whose column less their row is i - 15. The whole warp must
  // call it.
  ONMT_DEVICE float diagonal_sums() const {
    float sum = 0;
    ONMT_UNROLLED(odd, 2) {
      // The lane's elements on the diagonals 8 before, at and 8 after that of its element `odd`.
      const float own[3] = {part[0][2 + odd], part[0][odd] + part[1][2 + odd], part[1][odd]};
#pragma unroll 1
      for (int quarter = 0; quarter < 4; ++quarter) {
        const int row = 2 * quarter + odd + kTileRows - 1 - lane_index();
        const int source = (row & 7) * 4 + quarter;
        ONMT_UNROLLED(i, 3) {
          const float term = shuffle_from(own[i], source);
          if (row >> 3 == 1 - i) sum += term;
        }
      }
    }
    return sum;
  }
};

// left right^T
template <DType kType, int kChunks>
ONMT_DEVICE Square row_products(const Tile<kType, kChunks>& left,
                                const Tile<kType, kChunks>& right) {
  Square products;
  ONMT_UNROLLED(chunk, kChunks) ONMT_UNROLLED(step, 2) {
    const int w = 2 * step;
    const std::uint32_t a[4] = {left.word(0, chunk, w), left.word(1, chunk, w),
                                left.word(0, chunk, w + 1), left.word(1, chunk, w + 1)};
    ONMT_UNROLLED(half, 2) {
      const std::uint32_t b[2] = {right.word(half, chunk, w), right.word(half, chunk, w + 1)};
      mma_16x8x16<kType>(products.part[half], a, b);
    }
  }
  return products;
}

// A Square rounded to 16 bits, as the left operand of a product.
template <DType kType>
struct Factors {
  std::uint32_t word[4];

  ONMT_DEVICE Factors transposed() const {
    return {{transpose_8x8(word[0]), transpose_8x8(word[2]), transpose_8x8(word[1]),
             transpose_8x8(word[3])}};
  }
};

template <DType kType>
ONMT_DEVICE Factors<kType> factors_of(const Square& square) {
  Factors<kType> factors;
  ONMT_UNROLLED(i, 4) factors.word[i] = pack_pair<kType>(square[2 * i], square[2 * i + 1]);
  return factors;
}

// A tile of fp32 sums.
template <DType kType, int kChunks>
struct TileSums {
  float sums[kChunks][4][4] = {};  // by chunk and word, then as mma_16x8x16 has them

  ONMT_DEVICE void add_product(const Factors<kType>& left, const TransposedTile<kChunks>& right) {
    ONMT_UNROLLED(chunk, kChunks) ONMT_UNROLLED(w, 4) {
      mma_16x8x16<kType>(sums[chunk][w], left.word, right.words[chunk][w]);
    }
  }

  ONMT_DEVICE void scale_row(int half, float factor) {
    ONMT_UNROLLED(chunk, kChunks) ONMT_UNROLLED(w, 4) {
      sums[chunk][w][2 * half] *= factor;
      sums[chunk][w][2 * half + 1] *= factor;
    }
  }

  ONMT_DEVICE void store_to(const Matrix& matrix, const RowRange& rows, const HeadColumns& columns,
                            float factor = 1) const {
    ONMT_UNROLLED(half, 2) ONMT_UNROLLED(chunk, kChunks) {
      if (tile_row(half) >= rows.count || !columns.holds(chunk)) continue;
      Octet octet;
      ONMT_EACH_OF_8(i) octet[i] = sums[chunk][i / 2][2 * half + i % 2] * factor;
      store16(columns.address(matrix, rows, half, chunk), pack<kType>(octet).part[0]);
    }
  }
};

}  // namespace onmt::kernels
