// Lists the corpora that the options name.
#include <fmt/core.h>

#include <algorithm>

#include "data/clean/pair_filter.h"
#include "data/corpus/data_section.h"
#include "onmt/base/error.h"
#include "onmt/data/corpora.h"

namespace onmt {

std::vector<CorpusFiles> FileLists::pair_up(const Sided<std::string>& names) const {
  if (aligned.source.empty() != aligned.target.empty()) {
    const bool has_source = !aligned.source.empty();
    throw UserError(fmt::format("{} needs {}", has_source ? names.source : names.target,
                                has_source ? names.target : names.source));
  }
  if (aligned.source.size() != aligned.target.size()) {
    throw UserError(fmt::format("{} names {} files and {} names {}; give them in pairs",
                                names.source, aligned.source.size(), names.target,
                                aligned.target.size()));
  }
  if (!tsv_columns.empty() && tsv_columns.size() != 2) {
    throw UserError("-tsv_columns takes two numbers: the source's column and the target's");
  }
  std::vector<CorpusFiles> files;
  for (std::size_t i = 0; i < aligned.source.size(); ++i) {
    files.push_back({.path = {aligned.source[i], aligned.target[i]}});
  }
  for (const std::string& path : tsv) {
    files.push_back({.path = {path, path}, .tsv_columns = tsv_columns, .is_tsv = true});
  }
  for (const std::string& path : by_format) {
    files.push_back({.path = {path, path}, .tsv_columns = tsv_columns, .format = format});
  }
  return files;
}

CorpusTransforms CorpusSpec::resolve(const CorpusTransforms& top_level) const {
  CorpusTransforms resolved{.names = transforms.value_or(top_level.names),
                            .settings = top_level.settings};
  if (!settings.empty()) {
    OptionTable table;
    resolved.settings.declare(table);
    for (const auto& [key, words] : settings) table.set(key, words);
  }
  for (const Side side : kSides) {
    resolved.prefix[side] = prefix[side].value_or(top_level.prefix[side]);
    resolved.suffix[side] = suffix[side].value_or(top_level.suffix[side]);
    resolved.language[side] = language[side].value_or(top_level.language[side]);
  }
  return resolved;
}

std::vector<CorpusSpec> corpus_specs(const CorpusOptions& options) {
  std::vector<CorpusSpec> specs;
  if (!options.data.empty()) specs = parse_data_section(options);
  const auto has_training = [&] { return !std::ranges::all_of(specs, &CorpusSpec::is_validation); };

  const FileLists train{{options.train_src, options.train_tgt},
                        options.train_tsv,
                        options.tsv_columns,
                        options.train_file,
                        options.file_format};
  if (auto files = train.pair_up({"-train_src", "-train_tgt"}); !files.empty()) {
    if (has_training()) {
      throw UserError(
          "training text is given both by -train_src, -train_tsv or -train_file and in the data "
          "section; keep one of them");
    }
    specs.push_back({.name = "train", .files = std::move(files)});
  }
  const FileLists valid{{options.valid_src, options.valid_tgt},
                        options.valid_tsv,
                        options.tsv_columns,
                        options.valid_file,
                        options.file_format};
  if (auto files = valid.pair_up({"-valid_src", "-valid_tgt"}); !files.empty()) {
    if (std::ranges::find(specs, "valid", &CorpusSpec::name) != specs.end()) {
      throw UserError(
          "the validation set is given both by -valid_src, -valid_tsv or -valid_file and in the "
          "data section; keep one of them");
    }
    specs.push_back({.name = "valid", .files = std::move(files)});
  }
  if (!has_training()) {
    throw UserError(
        "no training text: give -train_src and -train_tgt, -train_tsv, -train_file, or a data "
        "section in -config");
  }
  if (options.drop_valid_overlap && std::ranges::none_of(specs, &CorpusSpec::is_validation)) {
    throw UserError("-drop_valid_overlap needs a validation set; add -valid_src and -valid_tgt");
  }
  if (options.length_ratio > 0 && options.length_ratio <= 1) {
    throw UserError("-length_ratio must be above 1, or 0 to have it chosen");
  }
  return specs;
}

bool declare_idle_corpus_options(const CorpusOptions& options, OptionTable& table) {
  bool has_format = false;
  bool has_columns = false;
  bool filters_lengths = false;
  for (const CorpusSpec& spec : corpus_specs(options)) {
    filters_lengths |=
        FilterSet(spec.filters.value_or(options.filters)).has(DropReason::kLengthRatio);
    for (const CorpusFiles& files : spec.files) {
      PairFormat format = files.format.value_or(PairFormat::kAuto);
      if (files.format == PairFormat::kAuto) format = pair_format_of(files.path.source);
      has_format |= files.format.has_value();
      has_columns |= files.is_tsv || format == PairFormat::kCsv || format == PairFormat::kTsv;
    }
  }
  const auto needs = [&](const char* name, bool fact, const char* why) {
    table.at(name).idle_if([fact] { return !fact; }, why);
  };
  needs("file_format", has_format, "without -train_file or -valid_file");
  needs("tsv_columns", has_columns, "without a TSV file or a CSV file");
  needs("length_ratio", filters_lengths, "without -filters length");
  return has_format;
}

}  // namespace onmt
