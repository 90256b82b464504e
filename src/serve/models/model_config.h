// Reads the JSON in which OpenNMT-py's server takes options.
#pragma once

#include "base/json.h"
#include "onmt/base/options.h"

namespace onmt {

// An "opt" object, in which null leaves an option out. Throws UserError if it is no object.
OptionValues options_of_json(const Json& opt);

}  // namespace onmt
