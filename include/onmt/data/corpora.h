// Opens, checks and reads the corpora of a run.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/base/options.h"
#include "onmt/data/options.h"

namespace onmt {

// Aligned files, or one file that is both.
struct CorpusFiles {
  Sided<std::string> path;
  std::vector<int> tsv_columns;  // counted from 1; empty: the file must have exactly two
  bool is_tsv = false;
  // Set for a file of -train_file, which is read by its format and not line by line.
  std::optional<PairFormat> format;
};

struct CorpusSpec {
  std::string name;
  std::vector<CorpusFiles> files;  // read one after another
  int weight = 1;
  std::optional<Words> transforms;  // unset: the top-level list
  Sided<std::optional<std::string>> prefix, suffix;
  Sided<std::optional<std::string>> language;
  OptionValues settings;         // its own TransformSettings
  std::optional<Words> filters;  // unset: -filters

  // Its own choices, and those of `top_level` where it made none.
  CorpusTransforms resolve(const CorpusTransforms& top_level) const;

  bool is_validation() const { return name == "valid" || name.starts_with("valid_"); }
};

// The corpora that the options name, in their order. Reads no file. Throws UserError.
std::vector<CorpusSpec> corpus_specs(const CorpusOptions& options);

// Says when the corpus options in `table` have no effect. Returns whether there is a file in which
// -src_lang and -tgt_lang choose the text.
bool declare_idle_corpus_options(const CorpusOptions& options, OptionTable& table);

using RawPair = Sided<std::string>;

struct TextSize {
  std::int64_t bytes = 0;  // without line ends
  std::int64_t words = 0;
  std::int64_t longest_line_bytes = 0;

  void add(std::string_view line);
};

class CorpusPart;
enum class DropReason : std::uint8_t;

// Checked and indexed parallel text. Any thread may read it.
class Corpus {
 public:
  Corpus(CorpusSpec spec, std::vector<std::shared_ptr<const CorpusPart>> parts);

  const CorpusSpec& spec() const { return spec_; }
  const std::string& name() const { return spec_.name; }
  std::int64_t pairs() const { return starts_.back(); }
  // Those with text on both sides that pass the filters. Only they are shuffled, so the others
  // change no result.
  std::int64_t filled_pairs() const { return pairs() - std::ssize(filled_before_blank_); }
  // The index of filled pair `number`; both count from 0.
  std::int64_t filled_index(std::int64_t number) const;
  // Of the pairs that are not filled; rising.
  std::vector<std::int64_t> blank_indices() const;
  const TextSize& size(Side side) const { return size_[side]; }
  // Of the lines alone: names, compression, encoding and line ends do not change it.
  std::uint64_t fingerprint() const;
  // Disk that the unpacked copies and saved indices take.
  std::int64_t cache_bytes() const;

  // `index` counts from 0. Throws RunError if a file has changed since it was opened.
  void read(std::int64_t index, RawPair& pair) const;
  // The pairs from `first` on, which is far faster than reading each.
  void read_many(std::int64_t first, std::span<RawPair> pairs) const;
  // A bound for any pair, filled or not.
  std::int64_t longest_pair_bytes() const;
  // Says that `index` will be read soon.
  void prefetch(std::int64_t index) const;
  // "train.en line 12", for messages.
  std::string locate(std::int64_t index, Side side = Side::kSource) const;

  // Marks the pairs that share their source or their target with a pair of `others`.
  void hold_out(const std::vector<Corpus>& others);
  // Marks what `other` holds out instead, sharing its memory.
  void hold_out_like(const Corpus& other) { held_out_ = other.held_out_; }
  bool holds_out() const { return held_out_ && !held_out_->empty(); }
  bool is_held_out(const RawPair& pair) const;

  // Takes the filters' verdict on each pair, and the size of those that they keep.
  void leave_out(std::vector<DropReason> verdicts, const Sided<TextSize>& kept);
  // kKept if the corpus is not filtered.
  DropReason verdict(std::int64_t index) const;
  bool is_filtered() const { return verdicts_ != nullptr; }

 private:
  friend struct Corpora;

  std::size_t part_of(std::int64_t index) const;

  CorpusSpec spec_;
  std::vector<std::shared_ptr<const CorpusPart>> parts_;
  std::vector<std::int64_t> starts_;               // of each part, then the total
  std::vector<std::int64_t> filled_before_blank_;  // for each blank pair
  Sided<TextSize> size_;
  std::shared_ptr<const std::vector<std::uint64_t>> held_out_;  // hashes of lines, sorted
  std::shared_ptr<const std::vector<DropReason>> verdicts_;
};

struct Corpora {
  std::vector<Corpus> training;
  std::vector<Corpus> validation;  // `valid` first

  // Over the training corpora, without blank pairs.
  std::int64_t training_pairs() const;
  std::int64_t training_words(Side side) const;
  std::int64_t training_target_words() const { return training_words(Side::kTarget); }
  // For checkpoints and for comparing ranks: equal exactly when the training text, its weights and
  // per-corpus transforms are, and readable: "29000 pairs of weight 1 (hash 9f3c...)".
  std::string fingerprint() const;
};

// Opens, checks and indexes every corpus; a problem throws UserError and leaves nothing on disk.
// `cache_folder` (say run/m_cache; created only if needed) keeps unpacked copies and the indices
// of big files for the next job, and several processes may share it. If it is empty, copies are
// nameless files in $TMPDIR.
Corpora open_corpora(const CorpusOptions& options, const std::string& cache_folder);

// Cleaning refuses no corpus for the pairs that it loses.
enum class CorpusUse { kTraining, kCleaning };

// The same, with -src_lang and -tgt_lang for the corpora that have no languages of their own.
Corpora open_corpora(const CorpusOptions& options, const std::string& cache_folder,
                     const Sided<std::string>& languages, CorpusUse use = CorpusUse::kTraining);

}  // namespace onmt
