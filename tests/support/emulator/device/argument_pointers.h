#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

// Finds the pointers in a kernel's argument, however deep in plain structs they lie, by building
// a second value of its type in which every pointer, and nothing else, is all ones.
namespace onmt::emulator {

template <typename T>
T with_pointers_marked();

struct MarkedField {
  template <typename T>
  operator T() const {  // NOLINT(google-explicit-constructor): it stands for a field of any type
    return with_pointers_marked<T>();
  }
};

template <typename T, typename... Fields>
T with_fields_marked() {
  if constexpr (requires { T{Fields()..., MarkedField()}; }) {
    return with_fields_marked<T, Fields..., MarkedField>();
  } else {
    return T{Fields()...};
  }
}

template <typename T>
T with_pointers_marked() {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(UINTPTR_MAX);  // NOLINT(performance-no-int-to-ptr)
  } else if constexpr (std::is_aggregate_v<T>) {
    return with_fields_marked<T>();
  } else {
    return T();
  }
}

template <typename T>
void collect_pointers(const T& argument, std::vector<const void*>& pointers) {
  // Padding is unspecified, but shares its word with a field that is zero.
  const T marked = with_pointers_marked<T>();
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the argument may itself be a pointer
  for (std::size_t at = 0; at + sizeof(void*) <= sizeof(T); at += sizeof(void*)) {
    std::uintptr_t mark = 0;
    const void* pointer = nullptr;
    std::memcpy(&mark, reinterpret_cast<const char*>(&marked) + at, sizeof mark);
    std::memcpy(&pointer, reinterpret_cast<const char*>(&argument) + at, sizeof pointer);
    if (mark == UINTPTR_MAX && pointer != nullptr) pointers.push_back(pointer);
  }
}

}  // namespace onmt::emulator
