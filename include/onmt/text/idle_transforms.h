// When the settings of the transforms have no effect.
#pragma once

#include <span>

#include "onmt/text/transforms.h"

namespace onmt {

// Gives the text options in `table` their idle conditions, once `recipe` is settled. `corpora` has
// the transforms of each training corpus, and is empty for a command that trains on none.
void declare_idle_transforms(OptionTable& table, const TextRecipe& recipe,
                             std::span<const CorpusTransforms> corpora = {});

}  // namespace onmt
