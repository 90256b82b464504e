// Picks the command, reads its options and runs it.
#pragma once

#include "onmt/base/error.h"
#include "onmt/base/options.h"

namespace onmt {

// Picks the command from the program's name or its first argument, reads its options and runs it.
ExitStatus run_program(const Words& arguments);

}  // namespace onmt
