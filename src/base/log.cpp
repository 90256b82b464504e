// The log on stderr.
#include "onmt/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "onmt/base/error.h"

namespace onmt::log {
namespace {

// The level's name is part of the message, because spdlog spells it in lower case.
constexpr const char* kPattern = "[%Y-%m-%d %H:%M:%S,%e %v";

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("onmt", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern(kPattern);
    made.flush_on(spdlog::level::trace);
    return made;
  }();
  return instance;
}

}  // namespace

void debug(std::string_view message) {
  logger().debug("DEBUG] {}", message);
}

void info(std::string_view message) {
  logger().info("INFO] {}", message);
}

void warning(std::string_view message) {
  logger().warn("WARNING] {}", message);
}

void error(std::string_view message) {
  logger().error("ERROR] {}", message);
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
