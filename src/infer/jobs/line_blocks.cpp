// Reads the input of an inference job in blocks of lines.
#include "infer/jobs/line_blocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <iterator>

#include "onmt/base/error.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

// Keeps a block of very long lines from filling memory.
constexpr std::size_t kMeanLineBytes = 2048;
// A writer that has sent this many lines at once is a program, and gets time to refill the pipe.
constexpr std::size_t kBurstLines = 32;
constexpr int kRefillMs = 10;
constexpr int kStopCheckMs = 200;

struct Shard {
  std::uint32_t number = 0;
  std::uint32_t count = 0;
};

Shard parse_shard(const std::string& text) {
  Shard shard;
  const char* end = text.data() + text.size();
  const char* slash = std::from_chars(text.data(), end, shard.number).ptr;
  if (*slash != '/' || std::from_chars(slash + 1, end, shard.count).ptr != end ||
      shard.number < 1 || shard.number > shard.count) {
    throw UserError(
        fmt::format("-shard takes K/N with K from 1 to N, such as 3/8, not '{}'", text));
  }
  return shard;
}

std::uint64_t count_lines(const std::string& path, BadLines bad_lines = BadLines::kRepair) {
  LineReader reader(path, bad_lines);
  std::uint64_t lines = 0;
  for (std::string_view line; reader.next(line);) ++lines;
  return lines;
}

}  // namespace

std::vector<Part> cut_block(Part block, const BlockShape& shape, double progress_before) {
  const std::size_t lines = block.sources.size();
  const std::size_t count =
      std::ssize(block.sources) / shape.parts < shape.fewest_lines ? 1 : shape.parts;
  std::vector<Part> parts;
  for (std::size_t place = 0; place < count; ++place) {
    const auto slice = [&](std::vector<std::string>& all) {
      const auto at = [&](std::size_t cut) {
        return std::make_move_iterator(all.begin() + std::ptrdiff_t(all.size() * cut / count));
      };
      return std::vector<std::string>(at(place), at(place + 1));
    };
    const double share = static_cast<double>(place + 1) / static_cast<double>(count);
    parts.push_back({.first_line = block.first_line + lines * place / count,
                     .sources = slice(block.sources),
                     .targets = slice(block.targets),
                     .place = static_cast<int>(place),
                     .alone = count == 1,
                     .progress = progress_before + share * (block.progress - progress_before)});
  }
  return parts;
}

LineBlocks::LineBlocks(const JobOptions& job, BadLines bad_sources)
    : source_(job.src, bad_sources), pair_file_(job.pair_file) {
  names_.source = source_.name();
  const bool countable = job.src != "-" && source_.is_regular_file();
  if (!job.tgt.empty()) {
    if (job.src == "-" && job.tgt == "-") throw UserError("-src and -tgt cannot both be stdin");
    names_.target = target_.emplace(job.tgt, BadLines::kRepair).name();
  }
  if (countable && target_ && job.tgt != "-" && target_->is_regular_file()) {
    end_ = count_lines(job.src, bad_sources);
    if (const std::uint64_t targets = count_lines(job.tgt); targets != end_) {
      throw UserError(fmt::format("-src {} has {} lines, but -tgt {} has {}; they must be parallel",
                                  job.src, end_, job.tgt, targets));
    }
  }
  if (job.shard.empty()) return;
  const Shard shard = parse_shard(job.shard);
  if (!countable) throw UserError("-shard counts the lines first, so -src must name a file");
  const std::uint64_t lines = end_ != kEndless ? end_ : count_lines(job.src, bad_sources);
  begin_ = lines * (shard.number - 1) / shard.count;
  end_ = lines * shard.number / shard.count;
  log::info(
      fmt::format("Shard {}: {} lines from line {} on", job.shard, end_ - begin_, begin_ + 1));
}

std::string LineBlocks::where(Side side, std::uint64_t line) const {
  if (!pair_file_.empty()) return fmt::format("{}, pair {}", pair_file_, line);
  return fmt::format("{}, line {}", names_[side], line);
}

bool LineBlocks::is_ready(int wait_ms) {
  return source_.ready(wait_ms) && (!target_ || target_->ready(wait_ms));
}

// Lines before the shard are read and dropped.
bool LineBlocks::read_line(Part& block) {
  if (lines_read_ == end_) return false;
  std::string_view source;
  std::string_view target;
  const bool more = source_.next(source);
  if (target_ && target_->next(target) != more) {
    throw UserError(fmt::format("{} ends after line {}, but {} goes on; they must be parallel",
                                more ? names_.target : names_.source, lines_read_,
                                more ? names_.source : names_.target));
  }
  if (!more) {
    if (end_ != kEndless) {
      throw RunError(fmt::format("{} changed while it was read: it had line {}, but ends after {}",
                                 names_.source, end_, lines_read_));
    }
    end_ = lines_read_;
    return false;
  }
  if (++lines_read_ <= begin_) return true;
  const auto keep = [](const LineReader& reader, std::string_view line,
                       std::vector<std::string>& lines) {
    if (!reader.flaw().empty()) log::warning(reader.flaw());
    lines.emplace_back(line);
  };
  keep(source_, source, block.sources);
  if (target_) keep(*target_, target, block.targets);
  return true;
}

double LineBlocks::progress() const {
  if (end_ == kEndless || !source_.is_regular_file()) return source_.progress();
  return static_cast<double>(std::max(lines_read_, begin_) - begin_) /
         static_cast<double>(std::max<std::uint64_t>(end_ - begin_, 1));
}

std::vector<Part> LineBlocks::next(const BlockShape& shape, const std::atomic<bool>& stop) {
  while (!stop && lines_read_ != end_ && !is_ready(kStopCheckMs)) {
  }
  if (stop) return {};
  const double progress_before = progress();
  Part block{.first_line = std::max(lines_read_, begin_) + 1};
  const std::size_t most_lines = static_cast<std::size_t>(shape.parts) * shape.lines_per_part;
  std::size_t bytes = 0;
  while (block.sources.size() < most_lines && bytes < most_lines * kMeanLineBytes &&
         read_line(block)) {
    if (block.sources.empty()) continue;
    bytes += block.sources.back().size() + (target_ ? block.targets.back().size() : 0);
    if (!is_ready(block.sources.size() < kBurstLines ? 0 : kRefillMs)) break;
  }
  if (block.sources.empty()) return {};
  block.progress = progress();
  return cut_block(std::move(block), shape, progress_before);
}

}  // namespace onmt
