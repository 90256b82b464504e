// The log on stderr, and the progress line below it.
#include "onmt/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "onmt/base/error.h"
#include "onmt/base/progress_line.h"

namespace onmt {
namespace {

// The level's name is part of the message, because spdlog spells it in lower case.
constexpr const char* kPattern = "[%Y-%m-%d %H:%M:%S,%e %v";
constexpr const char* kEraseLine = "\r\033[K";
constexpr double kProgressSeconds = 0.25;

// There is one terminal, whoever writes to it.
std::atomic<bool> progress_is_shown = false;

void erase_progress() {
  if (progress_is_shown.exchange(false)) std::fputs(kEraseLine, stderr);
}

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("onmt", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern(kPattern);
    made.flush_on(spdlog::level::trace);
    return made;
  }();
  return instance;
}

// Messages quote users' text, which must not move the cursor or begin a line that looks like ours.
// So control characters other than the tab, and Unicode's line separators, are spelled out. Only
// a message that opens with a line feed, as translate's -verbose entries do, may have several
// lines.
std::string with_visible_controls(std::string_view text) {
  std::string visible;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    const int byte = rest[0] & 0xFF;
    if ((byte < 0x20 && byte != '\t' && !(byte == '\n' && text[0] == '\n')) || byte == 0x7F) {
      visible += fmt::format("\\x{:02x}", byte);
    } else if (byte == 0xC2 && rest.size() > 1 && (rest[1] & 0xE0) == 0x80) {
      visible += fmt::format("\\u{:04x}", text[++at] & 0xFF);
    } else if (rest.starts_with("\u2028") || rest.starts_with("\u2029")) {
      visible += rest.starts_with("\u2028") ? "\\u2028" : "\\u2029";
      at += 2;
    } else {
      visible += rest[0];
    }
  }
  return visible;
}

void write_log_line(spdlog::level::level_enum level, const char* name, std::string_view message) {
  if (!logger().should_log(level)) return;
  erase_progress();
  logger().log(level, "{}] {}", name, with_visible_controls(message));
}

}  // namespace

ProgressLine::ProgressLine(bool allowed) : on_terminal_(allowed && isatty(STDERR_FILENO) == 1) {}

bool ProgressLine::due() const {
  return on_terminal_ && (!progress_is_shown || since_shown_.seconds() >= kProgressSeconds);
}

void ProgressLine::show(std::string_view text) {
  if (!on_terminal_) return;
  // A line that wraps cannot be erased.
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    text = text.substr(0, size.ws_col - 1);
  }
  std::fputs(fmt::format("{}{}\r", kEraseLine, text).c_str(), stderr);
  progress_is_shown = true;
  since_shown_.lap();
}

void ProgressLine::hide() const {
  if (on_terminal_) erase_progress();
}

}  // namespace onmt

namespace onmt::log {

void debug(std::string_view message) {
  write_log_line(spdlog::level::debug, "DEBUG", message);
}

void info(std::string_view message) {
  write_log_line(spdlog::level::info, "INFO", message);
}

void warning(std::string_view message) {
  write_log_line(spdlog::level::warn, "WARNING", message);
}

void error(std::string_view message) {
  write_log_line(spdlog::level::err, "ERROR", message);
}

void set_level(Level level) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err,
                                                   spdlog::level::off};
  logger().set_level(kLevels[static_cast<int>(level)]);
}

void copy_to_file(const std::string& path) {
  try {
    auto sink = std::make_shared<spdlog::sinks::basic_file_sink_mt>(path);
    sink->set_pattern(kPattern);
    logger().sinks().push_back(std::move(sink));
  } catch (const spdlog::spdlog_ex& failure) {
    throw UserError(std::string("-log_file: ") + failure.what());
  }
}

}  // namespace onmt::log
