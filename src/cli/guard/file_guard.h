// Refuses outputs that would destroy something, before any command runs.
#pragma once

#include "onmt/base/options.h"

namespace onmt {

// Throws UserError for an output of `table` that is also an input or another output, a file of a
// run or of a model's folder, an existing file of another kind, or in a place that cannot be
// written. It looks at the outputs of the options in `only`, or at all if that is empty. It changes
// nothing, and reads no pipe.
void guard_files(const OptionTable& table, const Words& only = {});

// Throws UserError if standard output is redirected to a text that the command reads. One that
// prints as it reads would go on reading its own results, until the disk is full.
void refuse_printing_into_input(const OptionTable& table);

}  // namespace onmt
