// The owner of a file descriptor.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace onmt {

// Closes its descriptor when destroyed. -1 is none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  // Holds none, with the reason in `errno`, if the file cannot be opened.
  static Descriptor for_reading(const std::string& path);

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }
  // Gives it up unclosed, for a caller that needs the result of `close`.
  int release() { return std::exchange(number_, -1); }
  // -1 if there is no file.
  std::int64_t file_size() const;

 private:
  int number_;
};

}  // namespace onmt
