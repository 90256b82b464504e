// What `onmt info` says about a model.
#pragma once

#include <string>

namespace onmt {

// A JSON object, or the same as lines of text. The other arguments are load_model's.
std::string describe_model(const std::string& option, const std::string& name, bool as_json);

}  // namespace onmt
