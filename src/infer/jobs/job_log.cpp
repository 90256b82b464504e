// What a job says as it runs: its progress, and the warnings and failures of its lines.
#include "infer/jobs/job_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/units.h"

namespace onmt {
namespace {

constexpr double kProgressLogSeconds = 30;
constexpr int kBarWidth = 20;

}  // namespace

void PartNotes::warn(Side side, std::uint64_t line, std::string text) {
  warnings.push_back({side, line, std::move(text)});
}

void PartNotes::doubt(Side side, std::uint64_t line, const std::vector<Doubt>& doubts) {
  for (const Doubt& doubt : doubts) warnings.push_back({side, line, doubt.message, doubt.kind});
}

void PartNotes::fail(std::uint64_t line, std::string text) {
  if (!failure || line < failure->line) failure = {Side::kSource, line, std::move(text)};
}

void JobLog::report(const PartNotes& notes, const std::function<void()>& write) {
  const auto spelled = [this](const PartNotes::Note& note) {
    return blocks_.where(note.side, note.line) + ": " + note.text;
  };
  for (const PartNotes::Note& note : notes.warnings) {
    if (note.doubt_kind >= 0) {
      Doubted& doubted = doubted_[{note.side, note.doubt_kind}];
      if (++doubted.lines > 1) continue;
      doubted.first_line = note.line;
    }
    log::warning(spelled(note));
  }
  write();
  if (notes.failure) throw RunError(spelled(*notes.failure));
}

void JobLog::finish() const {
  for (const auto& [key, doubted] : doubted_) {
    if (doubted.lines == 1) continue;
    log::warning(fmt::format("{}: the warning about it holds for {} lines in all",
                             blocks_.where(key.first, doubted.first_line), doubted.lines));
  }
}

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
