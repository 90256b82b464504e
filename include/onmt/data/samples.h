// Writes samples of the corpora as the transforms leave them.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "onmt/data/corpora.h"
#include "onmt/text/transforms.h"

namespace onmt {

// The first lines of each training corpus, as its transforms leave them.
struct SampleOptions {
  std::int64_t n_sample = 0;  // lines per corpus; -1 is all
  std::string save_data;      // samples go to sample/ in this prefix's folder

  // The value of `n_sample` at this call is the default.
  void declare(OptionTable& table);
  // `name` in the folder of -save_data. Throws UserError, naming `purpose`, if that is unset.
  std::string beside_save_data(const std::string& name, const char* purpose) const;
};

// Calls `visit` with the tokens of each sampled pair that is not dropped, in file order.
void for_each_sample(const Corpus& corpus, const TextRecipe& recipe, std::int64_t n_sample,
                     std::uint64_t seed, const std::function<void(const Sided<Tokens>&)>& visit);

// Writes sample/NAME.sample.src and .tgt for each training corpus.
void dump_samples(const Corpora& corpora, const TextRecipe& recipe, const SampleOptions& options,
                  std::uint64_t seed);

}  // namespace onmt
