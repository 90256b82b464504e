// Opens, checks and reads the corpora of a run.
#include "onmt/data/corpora.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "data/clean/corpus_filter.h"
#include "data/corpus/cache_folder.h"
#include "data/corpus/indexed_file.h"
#include "data/loader/corpus_encoder.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/parallel.h"
#include "onmt/base/paths.h"
#include "onmt/base/random.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/unicode.h"

namespace onmt {

// A source file and its target file, or one file that is both.
class CorpusPart {
 public:
  CorpusPart(const CorpusFiles& files, const Sided<std::string>& languages, CacheFolder& cache,
             const std::string& role)
      : files_(files.is_tsv || files.format ? 1 : 2) {
    // Both at once: one program may be writing to two pipes.
    run_numbered_tasks(files_.size(), 2, [&](std::size_t number) {
      files_[number].emplace(files.path[kSides[number]], LineLayout::of(files, languages), cache,
                             role + (number == 0 ? "-src" : "-tgt"));
    });
    for (const auto& file : files_) {
      for (const std::string& warning : file->signs().warnings(file->path())) log::warning(warning);
    }
    check_line_counts();
    if (pairs() > 0) warn_of_wrong_pairs();
  }

  const IndexedFile& file(Side side) const {
    return side == Side::kSource ? *files_.front() : *files_.back();
  }
  std::int64_t pairs() const { return std::min(files_.front()->lines(), files_.back()->lines()); }

  std::vector<std::int64_t> blank_pairs() const {
    std::vector<std::int64_t> lines;
    std::ranges::set_union(files_.front()->blank_lines(), files_.back()->blank_lines(),
                           std::back_inserter(lines));
    lines.erase(std::ranges::lower_bound(lines, pairs()), lines.end());
    return lines;
  }

  std::int64_t cache_bytes() const {
    return files_.front()->cache_bytes() + (files_.size() > 1 ? files_.back()->cache_bytes() : 0);
  }

  void read(std::int64_t first, std::span<RawPair> pairs) const {
    if (files_.size() == 1) return files_.front()->read(first, pairs, kSides);
    for (const Side side : kSides) file(side).read(first, pairs, {&side, 1});
  }

  void prefetch(std::int64_t index) const {
    for (const auto& file : files_) file->prefetch(index);
  }

 private:
  // Editors leave blank lines at the end of one file. They cannot hide a missing line, unless the
  // other file ends in a blank line too.
  void check_line_counts() const {
    const IndexedFile& source = file(Side::kSource);
    const IndexedFile& target = file(Side::kTarget);
    if (source.lines() == target.lines()) return;
    const std::string counts = fmt::format("{} has {} lines but {} has {}", source.path(),
                                           source.lines(), target.path(), target.lines());
    const IndexedFile& longer = source.lines() > pairs() ? source : target;
    const std::vector<std::int64_t>& blanks = longer.blank_lines();
    const bool rest_is_blank =
        blanks.end() - std::ranges::lower_bound(blanks, pairs()) == longer.lines() - pairs();
    if (!rest_is_blank || pairs() == 0 || std::ranges::binary_search(blank_pairs(), pairs() - 1)) {
      for (const IndexedFile* file : {&source, &target}) {
        if (!file->signs().has_cr_line_ends()) continue;
        throw UserError(fmt::format("{}; {} {}", counts, file->path(), kCrLineEndsAdvice));
      }
      throw UserError(
          fmt::format("{}, so line {} has no partner; each line of one must translate the same "
                      "line of the other",
                      counts, pairs() + 1));
    }
    log::warning(
        fmt::format("{}; the blank lines at the end of {} are ignored", counts, longer.path()));
  }

  void warn_of_wrong_pairs() const {
    const IndexedFile& source = file(Side::kSource);
    const IndexedFile& target = file(Side::kTarget);
    const std::string names =
        &source == &target ? source.path() : source.path() + " and " + target.path();
    if (source.summary(Side::kSource).hash == target.summary(Side::kTarget).hash) {
      log::warning(fmt::format(
          "{}: every target is the same as its source, which teaches copying; check the {}", names,
          &source == &target ? "columns" : "paths"));
    }
    RawPair first;
    read(0, {&first, 1});
    if (!source.holds_records() && looks_like_header(first)) {
      log::warning(fmt::format(
          "{}: line 1 ('{}', '{}') looks like a header, but is read as a pair; delete it{}", names,
          first.source, first.target,
          &source == &target ? ", or give the file as -train_file or -valid_file" : ""));
    }
  }

  std::vector<std::optional<IndexedFile>> files_;
};

namespace {

// Before any long read, and before a pipe's writer is waited for.
void check_files_exist(const CorpusSpec& spec) {
  for (const CorpusFiles& files : spec.files) {
    for (const Side side : kSides) {
      const std::string& path = files.path[side];
      if (path == "-" || access(path.c_str(), R_OK) == 0) continue;
      throw UserError(fmt::format("cannot read {} ({} text of corpus '{}'): {}", path,
                                  side_name(side), spec.name, system_reason()));
    }
  }
}

// Training on what was meant to be held out would spoil a run without a sign.
void warn_if_named_like_validation(const CorpusSpec& spec) {
  if (!is_listed(spec.name, "val validation dev test Valid vaild")) return;
  log::warning(fmt::format(
      "data: '{}' is used for training; a validation set is named valid or valid_NAME", spec.name));
}

void report_blank_pairs(const Corpus& corpus, EmptyLineLevel level, CorpusUse use) {
  DropCounts drop_counts;
  RawPair text;
  for (const std::int64_t index : corpus.blank_indices()) {
    corpus.read(index, text);
    const DropReason reason = drop_reason_of_text(corpus, text);
    if (level == EmptyLineLevel::kError) {
      throw UserError(fmt::format("{} is blank; -skip_empty_level warning drops such pairs",
                                  corpus.locate(index, side_at_fault(reason))));
    }
    drop_counts.add(reason, index);
  }
  drop_counts.add_kept(corpus.filled_pairs());
  // Validation and cleaning name them later.
  if (drop_counts.dropped() == 0 || corpus.spec().is_validation() || use == CorpusUse::kCleaning)
    return;
  drop_counts.refuse_if_mostly_dropped(corpus);
  if (level == EmptyLineLevel::kWarning) log::warning(drop_counts.report(corpus));
}

// `role`, such as "train2", starts the names of its entries in the cache.
Corpus open_corpus(const CorpusSpec& spec, Sided<std::string> languages, CacheFolder& cache,
                   const std::string& role) {
  for (const Side side : kSides) languages[side] = spec.language[side].value_or(languages[side]);
  std::vector<std::shared_ptr<const CorpusPart>> parts;
  for (const CorpusFiles& files : spec.files) {
    parts.push_back(std::make_shared<CorpusPart>(files, languages, cache,
                                                 fmt::format("{}-{}", role, parts.size() + 1)));
  }
  Corpus corpus(spec, std::move(parts));
  if (corpus.pairs() == 0) {
    throw UserError(
        fmt::format("{} is empty (corpus '{}')", spec.files.front().path.source, spec.name));
  }
  return corpus;
}

std::uint64_t own_transforms_hash(const CorpusSpec& spec, std::uint64_t seed) {
  const CorpusTransforms own = spec.resolve({.names = {"inherited"}});
  const std::map<std::string, std::string> readers = TransformSettings::readers();
  for (const auto& [key, words] : spec.settings) {
    if (std::ranges::count(own.names, readers.at(key)) == 0) continue;
    seed = stable_hash(fmt::format("{} {}", key, fmt::join(words, " ")), seed);
  }
  return stable_hash(fmt::format("{}\n{}\n{}\n{}\n{}", fmt::join(own.names, " "), own.prefix.source,
                                 own.prefix.target, own.suffix.source, own.suffix.target),
                     seed);
}

}  // namespace

Corpus::Corpus(CorpusSpec spec, std::vector<std::shared_ptr<const CorpusPart>> parts)
    : spec_(std::move(spec)), parts_(std::move(parts)), starts_{0} {
  for (const auto& part : parts_) {
    for (const std::int64_t line : part->blank_pairs()) {
      filled_before_blank_.push_back(starts_.back() + line - std::ssize(filled_before_blank_));
    }
    starts_.push_back(starts_.back() + part->pairs());
    for (const Side side : kSides) {
      const TextSize& size = part->file(side).summary(side).size;
      size_[side].bytes += size.bytes;
      size_[side].words += size.words;
      size_[side].longest_line_bytes =
          std::max(size_[side].longest_line_bytes, size.longest_line_bytes);
    }
  }
}

std::int64_t Corpus::filled_index(std::int64_t number) const {
  return number +
         (std::ranges::upper_bound(filled_before_blank_, number) - filled_before_blank_.begin());
}

std::vector<std::int64_t> Corpus::blank_indices() const {
  std::vector<std::int64_t> indices = filled_before_blank_;
  for (std::int64_t blank = 0; blank < std::ssize(indices); ++blank) indices[blank] += blank;
  return indices;
}

std::uint64_t Corpus::fingerprint() const {
  std::string hashes;
  for (const auto& part : parts_) {
    for (const Side side : kSides)
      hashes += fmt::format("{} ", part->file(side).summary(side).hash);
  }
  return stable_hash(hashes);
}

std::int64_t Corpus::cache_bytes() const {
  std::int64_t bytes = 0;
  for (const auto& part : parts_) bytes += part->cache_bytes();
  return bytes;
}

std::size_t Corpus::part_of(std::int64_t index) const {
  require(index >= 0 && index < pairs(), "a corpus line out of range");
  return std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
}

void Corpus::read(std::int64_t index, RawPair& pair) const {
  read_many(index, {&pair, 1});
}

void Corpus::read_many(std::int64_t first, std::span<RawPair> pairs) const {
  while (!pairs.empty()) {
    const std::size_t part = part_of(first);
    const std::int64_t count = std::min(std::ssize(pairs), starts_[part + 1] - first);
    parts_[part]->read(first - starts_[part], pairs.first(count));
    pairs = pairs.subspan(count);
    first += count;
  }
}

std::int64_t Corpus::longest_pair_bytes() const {
  std::int64_t bytes = 0;
  for (const auto& part : parts_) {
    const auto longest = [&](Side side) {
      return part->file(side).summary(side).size.longest_line_bytes;
    };
    bytes = std::max(bytes, longest(Side::kSource) + longest(Side::kTarget));
  }
  return bytes;
}

void Corpus::prefetch(std::int64_t index) const {
  const std::size_t part = part_of(index);
  parts_[part]->prefetch(index - starts_[part]);
}

std::string Corpus::locate(std::int64_t index, Side side) const {
  const std::size_t part = part_of(index);
  const IndexedFile& file = parts_[part]->file(side);
  return fmt::format("{} line {}", file.path(), file.line_number(index - starts_[part]));
}

void Corpus::hold_out(const std::vector<Corpus>& others) {
  std::vector<std::uint64_t> hashes = holds_out() ? *held_out_ : std::vector<std::uint64_t>();
  RawPair pair;
  for (const Corpus& other : others) {
    for (std::int64_t index = 0; index < other.pairs(); ++index) {
      other.read(index, pair);
      for (const Side side : kSides) hashes.push_back(line_hash(pair, side));
    }
  }
  std::ranges::sort(hashes);
  held_out_ = std::make_shared<const std::vector<std::uint64_t>>(std::move(hashes));
}

bool Corpus::is_held_out(const RawPair& pair) const {
  return holds_out() && std::ranges::any_of(kSides, [&](Side side) {
           return std::ranges::binary_search(*held_out_, line_hash(pair, side));
         });
}

void Corpus::leave_out(std::vector<DropReason> verdicts, const Sided<TextSize>& kept) {
  filled_before_blank_.clear();
  filled_before_blank_.reserve(pairs() - std::ranges::count(verdicts, DropReason::kKept));
  for (std::int64_t index = 0; index < pairs(); ++index) {
    if (verdicts[index] == DropReason::kKept) continue;
    filled_before_blank_.push_back(index - std::ssize(filled_before_blank_));
  }
  size_ = kept;
  verdicts_ = std::make_shared<const std::vector<DropReason>>(std::move(verdicts));
}

DropReason Corpus::verdict(std::int64_t index) const {
  return is_filtered() ? (*verdicts_)[index] : DropReason::kKept;
}

std::int64_t Corpora::training_pairs() const {
  std::int64_t pairs = 0;
  for (const Corpus& corpus : training) pairs += corpus.filled_pairs();
  return pairs;
}

std::int64_t Corpora::training_words(Side side) const {
  std::int64_t words = 0;
  for (const Corpus& corpus : training) words += corpus.size(side).words;
  return words;
}

std::string Corpora::fingerprint() const {
  Words parts;
  for (const Corpus& corpus : training) {
    parts.push_back(fmt::format("{} pairs of weight {} (hash {:016x})", corpus.pairs(),
                                corpus.spec().weight,
                                own_transforms_hash(corpus.spec(), corpus.fingerprint())));
    if (corpus.holds_out()) parts.back() += " with -drop_valid_overlap";
    if (!corpus.is_filtered()) continue;
    const std::vector<std::int64_t>& gaps = corpus.filled_before_blank_;
    parts.back() += fmt::format(
        " of which -filters keeps {} (hash {:016x})", corpus.filled_pairs(),
        stable_hash({reinterpret_cast<const char*>(gaps.data()), gaps.size() * sizeof(gaps[0])}));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

Corpora open_corpora(const CorpusOptions& options, const std::string& cache_folder) {
  return open_corpora(options, cache_folder, {});
}

Corpora open_corpora(const CorpusOptions& options, const std::string& cache_folder,
                     const Sided<std::string>& languages, CorpusUse use) {
  std::vector<CorpusSpec> specs = corpus_specs(options);
  for (const CorpusSpec& spec : specs) {
    warn_if_named_like_validation(spec);
    check_files_exist(spec);
  }
  // The small validation sets first, so that their faults show at once.
  std::ranges::stable_sort(specs, std::greater(), [](const CorpusSpec& spec) {
    return std::pair(spec.is_validation(), spec.name == "valid");
  });

  CacheFolder cache(cache_folder);
  Corpora corpora;
  for (const CorpusSpec& spec : specs) {
    std::vector<Corpus>& list = spec.is_validation() ? corpora.validation : corpora.training;
    const std::string role =
        fmt::format("{}{}", spec.is_validation() ? "valid" : "train", list.size() + 1);
    list.push_back(open_corpus(spec, languages, cache, role));
    report_blank_pairs(list.back(), options.skip_empty_level, use);
  }
  filter_corpora(corpora, options, use, cache);
  if (options.drop_valid_overlap && use == CorpusUse::kTraining) {
    corpora.training.front().hold_out(corpora.validation);
    for (Corpus& corpus : corpora.training) corpus.hold_out_like(corpora.training.front());
  }
  cache.keep();
  return corpora;
}

}  // namespace onmt
