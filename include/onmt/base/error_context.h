// Adds to an error's message what only the caller knows: the option, file or corpus at fault.
#pragma once

#include <string>

#include "onmt/base/error.h"

namespace onmt {

// Runs `action`. A UserError from it gains "CONTEXT: " in front, unless `context` is empty.
template <typename Action>
auto with_context(const std::string& context, const Action& action) {
  try {
    return action();
  } catch (const UserError& error) {
    if (context.empty()) throw;
    throw UserError(context + ": " + error.what());
  }
}

}  // namespace onmt
