// Options for corpora and batches.
#include "onmt/data/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "data/clean/pair_filter.h"
#include "data/corpus/data_section.h"
#include "onmt/base/error.h"
#include "onmt/base/parallel.h"

namespace onmt {
namespace {

// Positions share a dropout key with the sentence's number, which leaves them 13 bits.
constexpr int kLongestTrainableSentence = 8192;

void check_accumulation(const BatchOptions& options) {
  if (options.accum_count.empty() || options.accum_count.size() != options.accum_steps.size()) {
    throw UserError(fmt::format(
        "-accum_count has {} values and -accum_steps has {}; give one step for each count",
        options.accum_count.size(), options.accum_steps.size()));
  }
  if (std::ranges::adjacent_find(options.accum_steps, std::greater_equal()) !=
      options.accum_steps.end()) {
    throw UserError("-accum_steps must be in rising order");
  }
}

}  // namespace

void CorpusOptions::declare(OptionTable& table) {
  table.group("Corpora");
  const auto add_paths = [&](const char* name, Words* paths, const char* help) {
    table.add(name, paths, help).keep_commas().reads();
  };
  add_paths("train_src", &train_src,
            "Source text, one sentence per line: plain, gzip, zstd or a pipe. Several files form "
            "one corpus");
  add_paths("train_tgt", &train_tgt, "Target text, line for line with -train_src");
  add_paths("train_tsv", &train_tsv, "Training pairs as source<TAB>target lines");
  add_paths("train_file", &train_file,
            "Training pairs in TMX, XLIFF, PO, CSV, TSV or JSON Lines, by the extension. -src_lang "
            "and -tgt_lang choose the languages, columns or keys");
  add_paths("valid_src", &valid_src, "Source text of the validation set");
  add_paths("valid_tgt", &valid_tgt, "Target text of the validation set");
  add_paths("valid_tsv", &valid_tsv, "Validation pairs as source<TAB>target lines");
  add_paths("valid_file", &valid_file, "Validation pairs in a format of -train_file");
  table
      .add_enum(
          "file_format", &file_format, pair_format_names(),
          "Format of -train_file and -valid_file, where the name does not tell, as with a pipe")
      .names_no_file();
  table
      .add("tsv_columns", &tsv_columns,
           "Source and target column, counted from 1, of TSV and CSV files with more than two")
      .range(1);
  table
      .add("data", &data,
           "Named corpora in YAML, each with path_src and path_tgt, path_tsv or path, and "
           "optionally weight, transforms, prefixes and suffixes; valid and valid_* are validation "
           "sets")
      .structured()
      .files([this] { return data.empty() ? NamedFiles() : files_of_data_section(data); });
  table.add_enum("skip_empty_level", &skip_empty_level, {"silent", "warning", "error"},
                 "Pairs with a blank side are dropped without a warning, with one, or refused");
  table.add("drop_valid_overlap", &drop_valid_overlap,
            "Drop training pairs whose source or target is also in a validation set");
  table
      .add(
          "filters", &filters,
          "Drop training pairs that overlap with validation, are copies or duplicates, or have the "
          "wrong script, length, placeholders or numbers")
      .choices(filter_choices());
  table
      .add("length_ratio", &length_ratio,
           "The length filter's limit, as a factor from the corpus's usual ratio of characters; 0 "
           "chooses one from 1.5 to 3")
      .range(0);
}

void BatchOptions::declare(OptionTable& table) {
  table.group("Batches", OptionClass::kTrajectory);
  table
      .add("tokens_per_update", &tokens_per_update,
           "Target tokens in each update, over all devices; replaces -batch_size and -accum_count")
      .range(0);
  table.add("batch_size", &batch_size, "Size of one device's batch, in -batch_type units").range(1);
  table.add_enum("batch_type", &batch_type, {"sents", "tokens"},
                 "Count sentences, or sentences times the longest of them");
  table.add("batch_size_multiple", &batch_size_multiple, "Sentences per batch divide by this")
      .range(1, 1024)
      .settled();
  table.add("accum_count", &accum_count, "Batches per device in each update").range(1);
  table.add("accum_steps", &accum_steps, "The step after which each -accum_count applies").range(0);
  table
      .add("bucket_size", &bucket_size,
           "Most pairs that are sorted by length together; the shuffle covers the whole corpus")
      .range(1);
  table
      .add("max_train_length", &max_train_length,
           "Pairs with more tokens than this on a side, end token included, are dropped")
      .range(2, kLongestTrainableSentence);
  table
      .add("mix_temperature", &mix_temperature,
           "Draw each language pair in proportion to its size to the power of 1 / this, times any "
           "weight; 0 goes by the corpora's weights alone")
      .range(0, 1000);
  table.add("single_pass", &single_pass, "Train on every pair of every corpus once, then stop");
  table.add("max_epochs", &max_epochs, "Stop after this many epochs; 0 sets no limit")
      .range(0)
      .of_class(OptionClass::kFree)
      .remembered();
  table
      .add("valid_batch_size", &valid_batch_size,
           "Size of a validation batch, in -batch_type units; below 256 always in sentences")
      .range(1)
      .of_class(OptionClass::kFree);
  table
      .add("loader_threads", &loader_threads,
           "Threads that read and tokenise; 0 chooses. They never change the data order")
      .range(0, 256)
      .of_class(OptionClass::kFree);
  table.add("token_cache_mb", &token_cache_mb, "Memory that keeps token ids between epochs, in MiB")
      .range(0, 16000)
      .of_class(OptionClass::kFree);
}

void BatchOptions::settle(const OptionTable& table) {
  for (const char* name : {"batch_size", "accum_count"}) {
    if (!table.given(name)) continue;
    if (table.given("tokens_per_update") && tokens_per_update > 0) {
      throw UserError(fmt::format(
          "-tokens_per_update and -{} both set the size of an update; give only one", name));
    }
    tokens_per_update = 0;
  }
  check_accumulation(*this);
}

int BatchOptions::accumulation(std::int64_t completed_steps) const {
  std::size_t entry = 0;
  while (entry + 1 < accum_steps.size() && completed_steps >= accum_steps[entry + 1]) ++entry;
  return accum_count.at(entry);
}

int loader_thread_count(int requested, int devices) {
  return requested > 0 ? requested : std::min(available_cores(), std::max(4, 2 * devices));
}

void DataOptions::declare(OptionTable& table) {
  corpus.declare(table);
  vocabulary.declare(table);
  text.declare(table);
  batch.declare(table);
}

}  // namespace onmt
