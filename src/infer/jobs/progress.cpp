// Shows how far an inference job is.
#include "infer/jobs/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "onmt/base/log.h"

namespace onmt {
namespace {

constexpr std::chrono::seconds kLogInterval{30};
constexpr int kBarWidth = 20;

}  // namespace

Progress::Progress(bool bar_allowed) : bar_(bar_allowed && isatty(STDERR_FILENO) != 0) {}

void Progress::advance(std::uint64_t lines, double share) {
  lines_ += lines;
  if (first_share_ < 0) {
    first_share_ = share;
    first_lines_ = lines_;
  }
  if (bar_) {
    const std::string done(static_cast<std::size_t>(std::clamp(share, 0.0, 1.0) * kBarWidth), '#');
    fmt::print(stderr, "{}{}", share < 0 ? "" : fmt::format("[{:.<{}}] ", done, kBarWidth),
               describe(share));
    shown_ = true;
  } else if (Clock::now() - last_logged_ >= kLogInterval) {
    last_logged_ = Clock::now();
    log::info(describe(share));
  }
}

void Progress::hide() {
  if (shown_) fmt::print(stderr, "\r\x1b[K");
  shown_ = false;
}

std::string Progress::describe(double share) const {
  const double rate =
      static_cast<double>(lines_) / std::chrono::duration<double>(Clock::now() - start_).count();
  std::string text = fmt::format("{} lines, {:.0f} lines/s", lines_, rate);
  if (share >= 0) text += fmt::format(", {:.0f}% done", 100 * share);
  if (first_share_ >= 0 && share > first_share_) {
    const double lines_left =
        static_cast<double>(lines_ - first_lines_) * (1 - share) / (share - first_share_);
    const auto seconds = static_cast<std::int64_t>(lines_left / rate);
    text += fmt::format(", {}:{:02}:{:02} left", seconds / 3600, seconds / 60 % 60, seconds % 60);
  }
  return text;
}

}  // namespace onmt
