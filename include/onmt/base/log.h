// The log on stderr.
#pragma once

#include <string>
#include <string_view>

// The log goes to stderr, one flushed line at a time, with OpenNMT-py's prefix:
// `[2024-03-13 10:15:02,123 INFO] `. Any thread may write to it.
namespace onmt::log {

enum class Level { kDebug, kInfo, kWarning, kError, kNone };

void debug(std::string_view message);
void info(std::string_view message);
void warning(std::string_view message);
void error(std::string_view message);

void set_level(Level level);

// Appends every later line to `path` too. Call it before starting other threads.
void copy_to_file(const std::string& path);

}  // namespace onmt::log
