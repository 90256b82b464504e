// Faults in a file's contents, and how they get the file's name.
#pragma once

#include <string>

#include "base/json.h"
#include "onmt/base/error.h"

namespace onmt {

// A fault in a file's contents, raised where the file's name is not known. See `reading`.
struct Malformed : UserError {
  using UserError::UserError;
};

// Runs `read`, and turns a fault in the contents into a `Refusal` that starts with `context`.
// `Fault` is UserError for a reader none of whose errors name the file or folder.
template <typename Refusal = UserError, typename Fault = Malformed, typename Read>
auto reading(const std::string& context, const Read& read) {
  try {
    return read();
  } catch (const InvalidJson& fault) {
    throw Refusal(context + ": " + fault.what());
  } catch (const Fault& fault) {
    throw Refusal(context + ": " + fault.what());
  } catch (const Json::exception& fault) {
    throw Refusal(context + ": a field is malformed: " + std::string(fault.what()).substr(0, 200));
  }
}

// nlohmann would convert a fraction or a flag too.
inline std::int64_t whole_number(const Json& value) {
  if (!value.is_number_integer())
    throw Malformed("it has something else where a whole number belongs");
  return value.get<std::int64_t>();
}

}  // namespace onmt
