// Counts the edits of TER: insertions, deletions, substitutions and shifts of phrases.
#include "text/metrics/edit_count.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <vector>

namespace onmt {
namespace {

constexpr int kMaxShiftWords = 10;
constexpr int kMaxShiftDistance = 50;
constexpr int kMaxShiftsTried = 1000;  // per sentence
constexpr int kBandHalfWidth = 25;

struct WordAlignment {
  // [r + 1]: how many words of the hypothesis go with the reference up to its word r.
  std::vector<int> consumed;
  std::vector<char> hypothesis_errors;
  std::vector<char> reference_errors;
};

// Levenshtein's table for one reference and hypotheses of one length, in a band along its diagonal.
class EditTable {
 public:
  EditTable(int words, std::u32string_view reference) : reference_(reference) {
    const int columns = static_cast<int>(reference.size()) + 1;
    const double slope = words == 0 ? 1 : static_cast<double>(reference.size()) / words;
    const int reach =
        kBandHalfWidth + (slope / 2 > kBandHalfWidth ? static_cast<int>(std::ceil(slope / 2)) : 0);
    rows_.push_back({0, std::vector<int>(columns)});
    for (int column = 0; column < columns; ++column) rows_[0].costs[column] = column;
    for (int row = 1; row <= words; ++row) {
      const auto diagonal = static_cast<int>(row * slope);
      const int first = std::max(0, diagonal - reach);
      const int end = row == words ? columns : std::min(columns, diagonal + reach);
      rows_.push_back({first, std::vector<int>(end - first)});
    }
  }

  // Rows are kept for as long as the hypothesis starts as the last one did.
  int distance(const std::u32string& hypothesis) {
    const auto same = std::ranges::mismatch(hypothesis, hypothesis_).in1 - hypothesis.begin();
    hypothesis_ = hypothesis;
    for (int row = static_cast<int>(same) + 1; row < std::ssize(rows_); ++row) {
      int column = rows_[row].first;
      for (int& cell : rows_[row].costs) {
        cell = std::min({by_pairing(row, column), cost(row - 1, column) + 1,
                         cost(row, column - 1) + 1, kUnreachable});
        ++column;
      }
    }
    return rows_.back().costs.back();
  }

  // Of the last hypothesis. Among equal paths, pairing two words comes first, then deleting one.
  WordAlignment align() const {
    int row = static_cast<int>(hypothesis_.size());
    int column = static_cast<int>(reference_.size());
    WordAlignment found{std::vector<int>(column + 1), std::vector<char>(row, 1),
                        std::vector<char>(column, 1)};
    while (column > 0) {
      found.consumed[column] = row;
      if (cost(row, column) == by_pairing(row, column)) {
        --row;
        --column;
        found.hypothesis_errors[row] = found.reference_errors[column] =
            static_cast<char>(hypothesis_[row] != reference_[column]);
      } else if (cost(row, column) == cost(row - 1, column) + 1) {
        --row;
      } else {
        --column;
      }
    }
    return found;
  }

 private:
  static constexpr int kUnreachable = 1 << 30;

  struct Row {
    int first;  // column
    std::vector<int> costs;
  };

  int cost(int row, int column) const {
    if (row < 0) return kUnreachable;
    const int at = column - rows_[row].first;
    return at >= 0 && at < std::ssize(rows_[row].costs) ? rows_[row].costs[at] : kUnreachable;
  }

  int by_pairing(int row, int column) const {
    if (row == 0 || column == 0) return kUnreachable;
    return cost(row - 1, column - 1) + (hypothesis_[row - 1] == reference_[column - 1] ? 0 : 1);
  }

  std::u32string_view reference_;
  std::u32string hypothesis_;
  std::vector<Row> rows_;
};

// Moves `length` words from `start` to before word `target`.
struct PhraseShift {
  int start = 0;
  int length = 0;
  int target = 0;
  int gain = 0;  // edits saved

  std::u32string applied_to(const std::u32string& words) const {
    std::u32string rest = std::u32string(words).erase(start, length);
    const std::size_t place = target > start + length ? target - length : target;
    return rest.insert(std::min(place, rest.size()), words, start, length);
  }

  auto preference() const { return std::tuple(gain, length, -start, -target); }
};

bool has_error(std::span<const char> errors, int start, int length) {
  return std::ranges::count(errors.subspan(start, length), 1) > 0;
}

// Tries each misplaced phrase at each place where the reference has it. `tried` counts the tries.
PhraseShift best_shift(const std::u32string& words, std::u32string_view reference, EditTable& table,
                       int& tried) {
  const int before = table.distance(words);
  const WordAlignment alignment = table.align();
  PhraseShift best;
  const auto try_phrase = [&](int start, int there, int length) {
    const int aligned = alignment.consumed[there + 1] - 1;
    if (!has_error(alignment.hypothesis_errors, start, length) ||
        !has_error(alignment.reference_errors, there, length) ||
        (aligned >= start && aligned < start + length)) {
      return;
    }
    for (int at = there; at <= there + length; ++at) {
      if (at > there && alignment.consumed[at] == alignment.consumed[at - 1]) continue;
      PhraseShift shift{start, length, alignment.consumed[at]};
      shift.gain = before - table.distance(shift.applied_to(words));
      if (shift.preference() > best.preference()) best = shift;
      ++tried;
    }
  };
  for (int start = 0; start < std::ssize(words); ++start) {
    const int end = std::min(static_cast<int>(reference.size()), start + kMaxShiftDistance + 1);
    for (int there = std::max(0, start - kMaxShiftDistance); there < end; ++there) {
      const std::u32string_view phrase = std::u32string_view(words).substr(start, kMaxShiftWords);
      const auto equal =
          std::ranges::mismatch(phrase, reference.substr(there)).in1 - phrase.begin();
      for (int length = 1; length <= equal; ++length) try_phrase(start, there, length);
      if (tried >= kMaxShiftsTried) return {};
    }
  }
  return best;
}

}  // namespace

int count_edits(std::u32string hypothesis, std::u32string_view reference) {
  if (reference.empty()) return static_cast<int>(hypothesis.size());
  EditTable table(static_cast<int>(hypothesis.size()), reference);
  int tried = 0;
  for (int shifts = 0;; ++shifts) {
    const PhraseShift shift = best_shift(hypothesis, reference, table, tried);
    if (shift.gain <= 0) return shifts + table.distance(hypothesis);
    hypothesis = shift.applied_to(hypothesis);
  }
}

}  // namespace onmt
