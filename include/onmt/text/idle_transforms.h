// When the settings of the transforms have no effect.
#pragma once

#include <span>

#include "onmt/text/transforms.h"

namespace onmt {

// Gives the text options in `table` their idle conditions, once `recipe` is settled. `corpora` has
// the transforms of each corpus, and is empty for a command that trains on none.
// Learning a subword model reads the subword options whichever transforms are listed.
void declare_idle_transforms(OptionTable& table, const TextRecipe& recipe,
                             std::span<const CorpusTransforms> corpora = {},
                             bool learns_subwords = false);

// For an option that this command does not read, though another does. One config may serve both, so
// only a mention on the command line is remarked on.
void declare_idle_if_typed(OptionTable& table, const std::string& name, const std::string& why);

}  // namespace onmt
