// Reads and writes Python pickles as inert data.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/value.h"

namespace onmt {

// The callee of the object that stands for a persistent id; its arguments are the id's items.
inline constexpr const char* kPersistentId = "persistent id";

// The first pickle in some bytes (binary protocols, up to 5), read as data: a call becomes a record
// of the callee's name and the arguments, and nothing is imported or run. Throws Malformed, also
// for a pickle that would take more than about 700 MB. Its containers may be cyclic, so they are
// emptied when it is destroyed.
class Pickle {
 public:
  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Value& root() const { return root_; }
  const std::vector<Value>& persistent_ids() const { return persistent_ids_; }
  // The bytes after its end.
  std::string_view rest() const { return rest_; }

 private:
  class Machine;
  struct Containers {
    std::vector<Value> all;
    ~Containers();
  };

  Containers containers_;
  Value root_;
  std::vector<Value> persistent_ids_;
  std::string_view rest_;
};

// Protocol 2. An object is its callee called with its arguments, then given its attributes. A
// callee's name is "module.name".
std::string to_pickle(const Value& value);

}  // namespace onmt
