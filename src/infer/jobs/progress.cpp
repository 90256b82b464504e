// Shows how far an inference job is.
#include "infer/jobs/progress.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/base/log.h"
#include "onmt/base/units.h"

namespace onmt {
namespace {

constexpr double kProgressLogSeconds = 30;
constexpr int kBarWidth = 20;

}  // namespace

void Progress::advance(std::uint64_t lines, double share) {
  lines_ += lines;
  if (first_share_ < 0) {
    first_share_ = share;
    first_lines_ = lines_;
  }
  if (bar_.due()) {
    const std::string done(static_cast<std::size_t>(std::clamp(share, 0.0, 1.0) * kBarWidth), '#');
    bar_.show((share < 0 ? "" : fmt::format("[{:.<{}}] ", done, kBarWidth)) + describe(share));
  } else if (!bar_.on_terminal() && since_logged_.seconds() >= kProgressLogSeconds) {
    since_logged_.lap();
    log::info(describe(share));
  }
}

std::string Progress::describe(double share) const {
  const double rate = static_cast<double>(lines_) / since_start_.seconds();
  std::string text = fmt::format("{} lines, {:.0f} lines/s", lines_, rate);
  if (share >= 0) text += fmt::format(", {:.0f}% done", 100 * share);
  if (first_share_ >= 0 && share > first_share_) {
    const double lines_left =
        static_cast<double>(lines_ - first_lines_) * (1 - share) / (share - first_share_);
    text += fmt::format(", {} left", spelled_duration(lines_left / rate));
  }
  return text;
}

}  // namespace onmt
