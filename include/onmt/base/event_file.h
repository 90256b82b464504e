// Writes TensorBoard event files.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace onmt {

// A new TensorBoard event file. Every record is flushed at once, so a killed job loses nothing.
// Failures throw RunError.
class EventFile {
 public:
  // Creates `folder` if need be. TensorBoard shows all the files of a folder as one run, and hides
  // what older ones say about `first_step` and later, so a resumed run has no doubled stretch.
  EventFile(const std::string& folder, std::int64_t first_step);

  // `tag` is the chart's name, such as "progress/xent".
  void add_scalar(std::string_view tag, std::int64_t step, double value);

  const std::string& path() const { return path_; }

 private:
  void write_event(std::int64_t step, const std::string& content);
  [[noreturn]] void fail() const;

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace onmt
