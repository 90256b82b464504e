// Options for corpora and batches.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onmt/base/options.h"
#include "onmt/documents/pair_file.h"
#include "onmt/text/text_options.h"

namespace onmt {

enum class EmptyLineLevel { kSilent, kWarning, kError };

// Which files hold the training and validation pairs.
struct CorpusOptions {
  Words train_src, train_tgt, train_tsv;  // all files together form one corpus
  Words valid_src, valid_tgt, valid_tsv;
  std::vector<int> tsv_columns;
  std::string data;  // the YAML `data:` section
  EmptyLineLevel skip_empty_level = EmptyLineLevel::kWarning;
  bool drop_valid_overlap = false;
  Words train_file, valid_file;  // memories, catalogues and tables
  PairFormat file_format = PairFormat::kAuto;
  Words filters;
  double length_ratio = 0;

  void declare(OptionTable& table);
};

enum class BatchType { kSentences, kTokens };

struct BatchOptions {
  int batch_size = 64;
  BatchType batch_type = BatchType::kSentences;
  int batch_size_multiple = 1;
  std::vector<int> accum_count = {1};
  std::vector<int> accum_steps = {0};
  int tokens_per_update = 0;  // when positive, it replaces batch_size and accum_count
  int bucket_size = 262144;
  int valid_batch_size = 32;
  int max_train_length = 1024;  // rows on either side: the target's end token counts
  bool single_pass = false;
  int max_epochs = 0;
  int loader_threads = 0;
  int token_cache_mb = 256;
  double mix_temperature = 0;  // 0 mixes by the weights alone

  void declare(OptionTable& table);
  // Call once presets and saved values are applied. Turns a preset's -tokens_per_update off if the
  // user gave -batch_size or -accum_count; throws UserError for options that contradict each other.
  void settle(const OptionTable& table);
  // Batches per rank in the update that follows `completed_steps` updates.
  int accumulation(std::int64_t completed_steps) const;
};

// `requested` if positive, else a number that suits feeding `devices` devices from this machine.
int loader_thread_count(int requested, int devices = 1);

struct DataOptions {
  CorpusOptions corpus;
  TextOptions text;
  VocabularyOptions vocabulary;
  BatchOptions batch;

  void declare(OptionTable& table);
};

}  // namespace onmt
