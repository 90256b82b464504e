// The constraint of -block_ngram_repeat: no n-gram occurs twice in a translation.
#include <algorithm>

#include "infer/search/constraints.h"

namespace onmt {
namespace {

class NgramBlocking final : public Constraint {
 public:
  explicit NgramBlocking(const ConstraintInputs& inputs)
      : order_(inputs.options.block_ngram_repeat) {
    for (const std::string& token : inputs.options.ignore_when_blocking) {
      free_to_repeat_.push_back(inputs.codec.vocabulary(Side::kTarget).find(token));
    }
  }

  // Bans the last token of each earlier n-gram that begins as the beam now ends.
  void apply(const BeamView& beam, TokenRules& rules) const override {
    for (std::size_t start = 0; start + order_ <= beam.ids.size(); ++start) {
      const auto ngram = beam.ids.subspan(start, order_);
      if (std::ranges::equal(ngram.first(order_ - 1), beam.ids.last(order_ - 1)) &&
          std::ranges::find_first_of(ngram, free_to_repeat_) == ngram.end()) {
        rules.banned.push_back(ngram.back());
      }
    }
  }

 private:
  std::size_t order_;
  TokenIds free_to_repeat_;
};

}  // namespace

std::shared_ptr<const Constraint> ngram_blocking(const ConstraintInputs& inputs) {
  if (inputs.options.block_ngram_repeat == 0) return nullptr;
  return std::make_shared<NgramBlocking>(inputs);
}

}  // namespace onmt
