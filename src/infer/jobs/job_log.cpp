// What a job says about its lines: warnings, doubts about the input, and a failure.
#include "infer/jobs/job_log.h"

#include <fmt/core.h>

#include "onmt/base/error.h"
#include "onmt/base/log.h"

namespace onmt {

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

}  // namespace onmt
