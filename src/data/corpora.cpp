#include "onmt/data/corpora.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "data/cache_folder.h"
#include "data/indexed_file.h"
#include "data/parallel.h"
#include "onmt/base/error.h"
#include "onmt/base/random.h"

namespace onmt {

// A source file and its target file, or one TSV file.
class CorpusPart {
 public:
  CorpusPart(const CorpusFiles& files, CacheFolder& cache, const std::string& entry)
      : files_(files.is_tsv ? 1 : 2) {
    // Both at once: one program may be writing to two pipes.
    run_numbered_tasks(files_.size(), 2, [&](std::size_t number) {
      files_[number].emplace(files.path[kSides[number]],
                             LineLayout{files.is_tsv, files.tsv_columns}, cache,
                             entry + (number == 0 ? "-src" : "-tgt"));
    });
    const IndexedFile& source = file(Side::kSource);
    const IndexedFile& target = file(Side::kTarget);
    if (source.lines() != target.lines()) {
      throw UserError(fmt::format(
          "{} has {} lines but {} has {}, so line {} has no partner; each line of one must "
          "translate the same line of the other",
          source.path(), source.lines(), target.path(), target.lines(),
          std::min(source.lines(), target.lines()) + 1));
    }
  }

  const IndexedFile& file(Side side) const {
    return side == Side::kSource ? *files_.front() : *files_.back();
  }
  std::int64_t pairs() const { return files_.front()->lines(); }

  std::int64_t cache_bytes() const {
    return files_.front()->cache_bytes() + (files_.size() > 1 ? files_.back()->cache_bytes() : 0);
  }

  void read(std::int64_t index, RawPair& pair) const {
    std::string buffer;
    Sided<std::string_view> sides = files_.front()->read(index, buffer);
    pair.source = sides.source;
    if (files_.size() > 1) sides = files_.back()->read(index, buffer);
    pair.target = sides.target;
  }

 private:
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
                                  side == Side::kSource ? "source" : "target", spec.name,
                                  std::generic_category().message(errno)));
    }
  }
}

void refuse_blank_lines(const CorpusPart& part) {
  for (const Side side : kSides) {
    const std::int64_t line = part.file(side).summary(side).first_blank_line;
    if (line == 0) continue;
    throw UserError(fmt::format("{} line {} is blank; -skip_empty_level warning drops such pairs",
                                part.file(side).path(), line));
  }
}

// Cache entries are named by role, not by path, so that a corpus that every job copies to another
// scratch folder does not fill the disk.
Corpus open_corpus(const CorpusSpec& spec, EmptyLineLevel level, CacheFolder& cache,
                   const std::string& role) {
  std::vector<std::shared_ptr<const CorpusPart>> parts;
  for (const CorpusFiles& files : spec.files) {
    parts.push_back(
        std::make_shared<CorpusPart>(files, cache, fmt::format("{}-{}", role, parts.size() + 1)));
    if (level == EmptyLineLevel::kError) refuse_blank_lines(*parts.back());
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
  return stable_hash(fmt::format("{}\n{}\n{}\n{}\n{}", fmt::join(own.names, " "), own.prefix.source,
                                 own.prefix.target, own.suffix.source, own.suffix.target),
                     seed);
}

}  // namespace

Corpus::Corpus(CorpusSpec spec, std::vector<std::shared_ptr<const CorpusPart>> parts)
    : spec_(std::move(spec)), parts_(std::move(parts)), starts_{0} {
  for (const auto& part : parts_) {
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
  const std::size_t part = part_of(index);
  parts_[part]->read(index - starts_[part], pair);
}

std::string Corpus::locate(std::int64_t index, Side side) const {
  const std::size_t part = part_of(index);
  return fmt::format("{} line {}", parts_[part]->file(side).path(), index - starts_[part] + 1);
}

std::int64_t Corpora::training_pairs() const {
  std::int64_t pairs = 0;
  for (const Corpus& corpus : training) pairs += corpus.pairs();
  return pairs;
}

std::int64_t Corpora::training_target_words() const {
  std::int64_t words = 0;
  for (const Corpus& corpus : training) words += corpus.size(Side::kTarget).words;
  return words;
}

std::string Corpora::fingerprint() const {
  Words parts;
  for (const Corpus& corpus : training) {
    parts.push_back(fmt::format("{} pairs of weight {} (hash {:016x})", corpus.pairs(),
                                corpus.spec().weight,
                                own_transforms_hash(corpus.spec(), corpus.fingerprint())));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

Corpora open_corpora(const CorpusOptions& options, const std::string& cache_folder) {
  std::vector<CorpusSpec> specs = corpus_specs(options);
  for (const CorpusSpec& spec : specs) check_files_exist(spec);
  // The small validation sets first, so that their faults show at once.
  std::ranges::stable_partition(specs, &CorpusSpec::is_validation);
  std::ranges::stable_partition(specs, [](const CorpusSpec& spec) { return spec.name == "valid"; });

  CacheFolder cache(cache_folder);
  Corpora corpora{.warn_of_blank_lines = options.skip_empty_level != EmptyLineLevel::kSilent};
  for (const CorpusSpec& spec : specs) {
    std::vector<Corpus>& list = spec.is_validation() ? corpora.validation : corpora.training;
    const std::string role =
        fmt::format("{}{}", spec.is_validation() ? "valid" : "train", list.size() + 1);
    list.push_back(open_corpus(spec, options.skip_empty_level, cache, role));
  }
  cache.keep();
  return corpora;
}

}  // namespace onmt
