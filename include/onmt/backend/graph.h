// Replays work as a graph whose key is made from all that the work can read.
#pragma once

#include <iterator>
#include <string>
#include <type_traits>

#include "onmt/backend/backend.h"

namespace onmt {

// The bytes of a graph's inputs. A type that is neither plain data nor a range, or that holds a
// SeqLayout, needs an `add_to_key(GraphKey&, const T&)` beside it. That should take the value apart
// with a structured binding, which stops compiling when the type gains a field.
class GraphKey {
 public:
  explicit GraphKey(const Backend& backend) : backend_(backend) {}

  template <typename... Values>
  void add(const Values&... values) {
    (add_one(values), ...);
  }
  const std::string& bytes() const { return bytes_; }

 private:
  // No launch depends on the sentences, except as the back end says.
  void add_one(const SeqLayout& layout) {
    const auto& [rows, sentences, longest, offsets, sentence, positions] = layout;
    add(rows, offsets, sentence, positions, backend_.layout_key(layout));
  }

  template <typename Value>
  void add_one(const Value& value) {
    if constexpr (requires { add_to_key(*this, value); }) {
      add_to_key(*this, value);
    } else if constexpr (requires { std::size(value); }) {
      add(std::size(value));
      for (const auto& item : value) add(item);
    } else {
      static_assert(std::is_trivially_copyable_v<Value>, "this input needs an add_to_key");
      Value copy = value;
      // Without the built-in, equal inputs can get different keys. That only costs a recording.
#if __has_builtin(__builtin_clear_padding)
      __builtin_clear_padding(&copy);
#endif
      // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer counts by its address
      bytes_.append(reinterpret_cast<const char*>(&copy), sizeof(Value));
    }
  }

  const Backend& backend_;
  std::string bytes_;
};

// Queues `body(inputs...)` through Backend::replay. The body is a lambda that captures nothing, so
// it can read only what is in the key. A pointer counts by its address: on the host, point only to
// what stays the same until Backend::forget_recordings.
template <typename Body, typename... Inputs>
void replay_graph(Backend& backend, Body body, const Inputs&... inputs) {
  static_assert(std::is_empty_v<Body>, "pass what the body reads as inputs; do not capture it");
  if (!backend.info().records_graphs()) return body(inputs...);
  static char identity = 0;  // one for each body
  GraphKey key(backend);
  key.add(&identity, inputs...);
  backend.replay(key.bytes(), [&] { body(inputs...); });
}

}  // namespace onmt
