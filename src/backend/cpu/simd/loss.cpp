// The output layer fused with cross-entropy and its gradient.
#include "backend/cpu/simd/gemm/gemm.h"
#include "backend/cpu/simd/ops.h"
#include "backend/cpu/simd/softmax.h"

// The rows are taken a chunk at a time, and the classes a block at a time, so that a block's
// weights stay in the cache while all rows of the chunk meet them.
//  1. Each block's logits become exponentials, relative to the row's largest in that block.
//  2. The blocks' sums give each row's loss, and a factor for each of its blocks.
//  3. Each block's exponentials become gradients, and go straight into both backward GEMMs.
// The exponentials are all that leaves the cache: they are written once and read once.
ONMT_SIMD_BEGIN
namespace {

// The rows that go through a GEMM and the passes around it while they are in the L1 cache.
constexpr int kRowsAtOnce = 24;

struct RowLoss {
  float chosen = 0;  // the target's logit
  float smoothed = 0;
  float plain = 0;
  bool correct = false;
};

void add_to_totals(const OutputLossArgs& args, const RowLoss* losses) {
  LossTotals sum;
  for (int row = 0; row < args.hidden.rows; ++row) {
    if (args.targets[row] < 0) continue;
    sum.smoothed_loss += losses[row].smoothed;
    sum.loss += losses[row].plain;
    sum.correct += losses[row].correct ? 1 : 0;
    sum.tokens += 1;
  }
  if (!std::isfinite(sum.smoothed_loss) || !std::isfinite(sum.loss)) return;
  args.totals->smoothed_loss += sum.smoothed_loss;
  args.totals->loss += sum.loss;
  args.totals->correct += sum.correct;
  args.totals->tokens += sum.tokens;
}

struct MaxAndSum {
  float max, sum;
};

// Of the first `count` values. The maximum is finite even if there are none.
HWY_INLINE MaxAndSum max_and_sum(const float* row, int count) {
  Vec max = splat(std::numeric_limits<float>::lowest());
  Vec sum = zeros();
  int col = 0;
  for (; col + 4 * kLanes <= count; col += 4 * kLanes) {
    Vec x[4];
    ONMT_UNROLL for (int i = 0; i < 4; ++i) x[i] = load(row + col + i * kLanes);
    max = hn::Max(max, hn::Max(hn::Max(x[0], x[1]), hn::Max(x[2], x[3])));
    sum += (x[0] + x[1]) + (x[2] + x[3]);
  }
  for (; col < count; col += kLanes) {
    max = hn::Max(max, load_tail(row + col, count - col, -kInfinity));
    sum += load_tail(row + col, count - col, 0);
  }
  return {max_of(max), sum_of(sum)};
}

class OutputLayer {
 public:
  OutputLayer(Context& context, const OutputLossArgs& args)
      : context_(context),
        args_(args),
        training_(args.step != nullptr),
        blocks_(ceil_div(args.weight.rows, kClassBlock)),
        parts_(std::min(blocks_, context.threads() == 1 ? 1 : 2 * context.threads())),
        kind_(word_kind(context)),
        chunks_(ceil_div(args.hidden.rows, kDepthBlock * values_per_word(kind_))),
        max_rows_(round_up(ceil_div(args.hidden.rows, chunks_), kLineFloats)) {
    const bool kept = context.weights().keeps(args.weight);
    if (kept) forward_ = pack(context, args.weight, Packing::kTransposed, true);
    Scratch& shared = context.shared();
    losses_ = shared.take<RowLoss>(args.hidden.rows);
    hidden_room_ = room_for_words(kind_, args.hidden.row_range(0, max_rows_), shared);
    for (Matrix* table : {&maxima_, &logit_sums_, &factors_}) {
      *table = shared.matrix(blocks_, max_rows_);
    }
    if (!training_) return;
    if (args.d_hidden) {
      if (kept) backward_ = pack(context, args.weight, Packing::kClassBlocks, true);
      d_hidden_parts_ = shared.matrix((parts_ - 1) * max_rows_, args.hidden.cols);
    }
    hidden_panels_ = {kind_, kDepthBlock, args.hidden.cols};
    hidden_panels_.data = shared.take(hidden_panels_.words());
    exponentials_ = shared.matrix(blocks_ * max_rows_, kClassBlock);
  }

  void run() {
    for (int chunk = 0; chunk < chunks_; ++chunk) {
      rows_ = Range{0, args_.hidden.rows}.part(chunk, chunks_, kPadMultiple);
      pack_hidden();
      context_.run(blocks_, [&](int block, Scratch& scratch) HWY_ATTR { project(block, scratch); });
      context_.for_ranges(ceil_div(rows_.size(), kLanes), std::size_t{4} * kLanes * blocks_,
                          [&](Range groups, Scratch& /*scratch*/) HWY_ATTR {
                            for (int i = groups.first; i < groups.end; ++i) score(i * kLanes);
                          });
      if (training_) backward();
    }
    if (args_.totals != nullptr) add_to_totals(args_, losses_);
  }

 private:
  // Including the padding classes.
  Range classes_of(int block) const {
    return {block * kClassBlock, std::min((block + 1) * kClassBlock, args_.weight.rows)};
  }
  int real_classes_of(int block) const {
    return std::clamp(args_.classes - block * kClassBlock, 0, kClassBlock);
  }
  float loss_weight() const { return args_.step->loss_weight * args_.state->loss_scale; }

  void pack_hidden() {
    const Matrix hidden = args_.hidden.row_range(rows_.first, rows_.size());
    const int per_word = values_per_word(kind_);
    hidden_panels_.depth = hidden.rows / per_word;
    // An empty conversion only sets the shape and address; `pack_part` fills in the values.
    hidden_words_ = as_words(kind_, hidden.row_range(0, 0), hidden_room_);
    const auto pack_part = [&](Range words, Scratch& /*scratch*/) HWY_ATTR {
      const int first = words.first * per_word;
      as_words(kind_, hidden.row_range(first, words.size() * per_word),
               hidden_room_.row_range(first, 0));
      if (args_.d_weight) pack_rows(hidden, words, hidden_panels_);
    };
    context_.for_ranges(hidden_panels_.depth, hidden.cols, pack_part);
  }

  // The panels that hold these classes' weights, and the classes' columns in them.
  std::pair<Panels, Range> forward_panels(Range classes, Scratch& scratch) const {
    if (forward_.data != nullptr) return {forward_, classes};
    Panels own{kind_, args_.weight.cols / values_per_word(kind_), classes.size()};
    own.data = scratch.take(own.words());
    const Range cols{0, classes.size()};
    pack_transposed(args_.weight.row_range(classes.first, classes.size()), cols, own, scratch);
    return {own, cols};
  }

  // `room` holds a whole block, unless the weight's copy is kept.
  Panels backward_panels(Range classes, Panels room) const {
    const int per_word = values_per_word(kind_);
    if (backward_.data != nullptr) return backward_.block(classes.first / per_word);
    room.depth = classes.size() / per_word;
    pack_rows(args_.weight.row_range(classes.first, classes.size()), {0, room.depth}, room);
    return room;
  }

  void project(int block, Scratch& scratch) const {
    const Range classes = classes_of(block);
    const auto [weights, cols] = forward_panels(classes, scratch);
    const int real = real_classes_of(block);
    const float* bias = optional_row(args_.bias.col_range(classes.first, classes.size()));
    // Scoring needs only the sums.
    const Matrix room = training_ ? Matrix{} : scratch.matrix(kRowsAtOnce, kClassBlock);
    for (int first = 0; first < rows_.size(); first += kRowsAtOnce) {
      const int count = std::min(kRowsAtOnce, rows_.size() - first);
      const Matrix logits = training_ ? exponentials_.row_range(block * max_rows_ + first, count)
                                      : room.row_range(0, count);
      const Upcoming upcoming =
          training_ ? Upcoming{logits.row<float>(count), logits.elements()} : Upcoming{};
      multiply(hidden_words_.row_range(first, count), weights, cols, {logits, false, bias},
               upcoming);
      float* maxima = maxima_.row<float>(block) + first;
      for (int i = 0; i < count; ++i) {
        const MaxAndSum found = max_and_sum(logits.row<float>(i), real);
        maxima[i] = found.max;
        logit_sums_.row<float>(block)[first + i] = found.sum;
        const int row = rows_.first + first + i;
        const auto target = static_cast<unsigned>(args_.targets[row] - classes.first);
        if (target < kClassBlock) losses_[row].chosen = logits.row<float>(i)[target];
      }
      for (int i = 0; i < count; ++i) {
        factors_.row<float>(block)[first + i] =
            sum_exponentials(logits.row<float>(i), real, maxima[i], 1, logits.row<float>(i));
      }
    }
  }

  // Finds the losses of a vector's worth of rows. Their blocks' sums become the factors that turn
  // exponentials into probabilities.
  void score(int first) const {
    const int left = rows_.size() - first;
    const auto at = [first](const Matrix& table, int block) {
      return table.row<float>(block) + first;
    };
    Vec max = splat(-kInfinity);
    for (int block = 0; block < blocks_; ++block)
      max = hn::Max(max, load(at(maxima_, block), left));
    Vec sum = zeros();
    Vec logit_sum = zeros();
    for (int block = 0; block < blocks_; ++block) {
      const Vec factor = exponential(load(at(maxima_, block), left) - max);
      sum = hn::MulAdd(factor, load(at(factors_, block), left), sum);
      logit_sum += load(at(logit_sums_, block), left);
      store(factor, at(factors_, block));
    }
    const Vec share = splat(1) / sum;
    for (int block = 0; block < blocks_; ++block) {
      store(load(at(factors_, block)) * share, at(factors_, block));
    }
    float lanes[3][kLanes];
    store(max, lanes[0]);
    store(sum, lanes[1]);
    store(logit_sum / splat(static_cast<float>(args_.classes)), lanes[2]);
    for (int i = 0; i < std::min(left, kLanes); ++i) {
      const int row = rows_.first + first + i;
      RowLoss& loss = losses_[row];
      if (args_.targets[row] < 0) {
        loss = {};
      } else {
        loss.plain = std::log(lanes[1][i]) + (lanes[0][i] - loss.chosen);
        loss.smoothed = loss.plain + args_.smoothing * (loss.chosen - lanes[2][i]);
        loss.correct = loss.chosen >= lanes[0][i];
      }
      if (args_.log_probs != nullptr) args_.log_probs[row] = 0 - loss.plain;
    }
  }

  // Turns the exponentials of the chunk's rows from `first` on into the gradient of the logits.
  void write_gradient(int block, int first, const Matrix& out) const {
    const int real = real_classes_of(block);
    const float weight = loss_weight();
    const Vec floor = splat(weight * args_.smoothing / static_cast<float>(args_.classes));
    for (int i = 0; i < out.rows; ++i) {
      const int target = args_.targets[rows_.first + first + i];
      if (target < 0) {
        zero_rows(out, {i, i + 1});
        continue;
      }
      float* row = out.row<float>(i);
      const Vec scale = splat(weight * factors_.row<float>(block)[first + i]);
      const auto write = [&](int col) HWY_ATTR {
        store(hn::MulSub(load(row + col), scale, floor), row + col);
      };
      if (real == kClassBlock) {
        ONMT_UNROLL for (int col = 0; col < kClassBlock; col += kLanes) write(col);
      } else {
        for (int col = 0; col < real; col += kLanes) write(col);
        std::fill(row + real, row + out.cols, 0.0F);
      }
      if (target / kClassBlock == block)
        row[target % kClassBlock] -= weight * (1 - args_.smoothing);
    }
  }

  // The sum over some blocks of the hidden states' gradient.
  Matrix d_hidden_part(int part) const {
    return part == 0 ? args_.d_hidden.row_range(rows_.first, rows_.size())
                     : d_hidden_parts_.row_range((part - 1) * max_rows_, rows_.size());
  }

  void backward_part(int part, Scratch& scratch) const {
    const Range blocks = Range{0, blocks_}.part(part, parts_);
    const int per_word = values_per_word(kind_);
    const Matrix d_hidden = d_hidden_part(part);
    const Matrix word_room =
        room_for_words(kind_, exponentials_.row_range(0, kRowsAtOnce), scratch);
    const ColumnStrips strips(kind_, kClassBlock, scratch);
    Panels room{kind_, kClassBlock / per_word, d_hidden.cols};
    if (d_hidden && backward_.data == nullptr) room.data = scratch.take(room.words());
    for (int block = blocks.first; block < blocks.end; ++block) {
      const Range classes = classes_of(block);
      const Panels weights = d_hidden ? backward_panels(classes, room) : Panels{};
      auto* d_bias = static_cast<float*>(args_.d_bias.col_range(classes.first, 0).data);
      for (int first = 0; first < rows_.size(); first += kRowsAtOnce) {
        const int count = std::min(kRowsAtOnce, rows_.size() - first);
        const Matrix gradient =
            exponentials_.row_range(block * max_rows_ + first, count).col_range(0, classes.size());
        write_gradient(block, first, gradient);
        strips.fill(gradient, first / per_word, d_bias);
        if (!d_hidden) continue;
        multiply(as_words(kind_, gradient, word_room), weights, {0, d_hidden.cols},
                 {d_hidden.row_range(first, count), block > blocks.first},
                 {gradient.row<float>(count), std::size_t{kRowsAtOnce} * kClassBlock});
      }
      if (!args_.d_weight) continue;
      const bool more = d_hidden && block + 1 < blocks.end;
      strips.multiply(hidden_panels_,
                      {args_.d_weight.row_range(classes.first, classes.size()), true},
                      more ? weights_of(classes_of(block + 1)) : Upcoming{});
    }
  }

  Upcoming weights_of(Range classes) const {
    if (backward_.data == nullptr) {
      const Matrix rows = args_.weight.row_range(classes.first, classes.size());
      return {rows.row<float>(0), rows.elements()};
    }
    const Panels packed = backward_panels(classes, {});
    return {packed.data, packed.words()};
  }

  void backward() const {
    context_.run(parts_,
                 [&](int part, Scratch& scratch) HWY_ATTR { backward_part(part, scratch); });
    if (!args_.d_hidden || parts_ == 1) return;
    const Matrix total = d_hidden_part(0);
    const auto add_parts = [&](Range rows, Scratch& /*scratch*/) HWY_ATTR {
      for (int part = 1; part < parts_; ++part) add_rows(d_hidden_part(part), total, rows);
    };
    context_.for_ranges(total.rows, static_cast<std::size_t>(parts_) * total.cols, add_parts);
  }

  Context& context_;
  const OutputLossArgs& args_;
  bool training_;
  int blocks_;
  int parts_;                  // runs of blocks, each of which one task takes backward
  Panels forward_, backward_;  // without data where each task packs its own block
  WordKind kind_;
  int chunks_;
  int max_rows_;
  RowLoss* losses_ = nullptr;

  // Of the current chunk.
  Range rows_;
  Matrix hidden_room_, hidden_words_;
  Panels hidden_panels_;
  Matrix maxima_, logit_sums_, factors_;  // [blocks, rows]
  Matrix exponentials_;                   // [blocks * max_rows, kClassBlock]
  Matrix d_hidden_parts_;
};

}  // namespace

void run(Context& context, const OutputLossArgs& args) {
  if (args.hidden.rows > 0) OutputLayer(context, args).run();
}

ONMT_SIMD_END
