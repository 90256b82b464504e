// Parses a config's `data:` section.
#include "data/corpus/data_section.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "data/clean/pair_filter.h"
#include "onmt/base/error.h"
#include "onmt/base/suggest.h"

namespace onmt {
namespace {

// One corpus's keys, parsed and checked like any other options.
class CorpusEntry {
 public:
  CorpusEntry(const std::string& name, const CorpusOptions& top_level) {
    spec_.name = name;
    files_.tsv_columns = top_level.tsv_columns;
    files_.format = top_level.file_format;
    for (const Side side : kSides) {
      const char* path_key = side == Side::kSource ? "path_src" : "path_tgt";
      keys_.add(path_key, &files_.aligned[side], "").keep_commas().reads();
      keys_.add(side_option(side, "prefix"), &own_.prefix[side], "");
      keys_.add(side_option(side, "suffix"), &own_.suffix[side], "");
      keys_.add(side_option(side, "lang"), &own_.language[side], "");
    }
    keys_.add("path_tsv", &files_.tsv, "").keep_commas().reads();
    keys_.add("path", &files_.by_format, "").keep_commas().reads();
    keys_.add_enum("file_format", &files_.format, pair_format_names(), "");
    keys_.add("filters", &filters_, "").choices(filter_choices());
    own_.settings.declare(keys_);
    keys_.add("tsv_columns", &files_.tsv_columns, "").range(1);
    keys_.add("weight", &spec_.weight, "").range(1, 1'000'000);
    keys_.add("transforms", &own_.names, "");
  }

  // Skips what `parse` would refuse.
  NamedFiles files_of(const YAML::Node& entry) {
    NamedFiles files;
    for (const Option& key : keys_.options()) {
      if (!key.names_files() || !entry.IsMap() || !entry[key.name()]) continue;
      try {
        set(key.name(), entry[key.name()]);
      } catch (const UserError&) {
        continue;
      }
      std::ranges::move(key.named_files(), std::back_inserter(files));
    }
    return files;
  }

  CorpusSpec parse(const YAML::Node& entry) {
    if (!entry.IsMap()) throw UserError("expected keys such as path_src and path_tgt under it");
    for (const auto& item : entry) set(item.first.Scalar(), item.second);
    spec_.files = files_.pair_up({"path_src", "path_tgt"});
    if (spec_.files.empty()) throw UserError("give path_src and path_tgt, path_tsv, or path");
    check_transform_names(own_.names, "transforms");
    if (keys_.given("transforms")) spec_.transforms = own_.names;
    if (keys_.given("filters")) spec_.filters = filters_;
    if (spec_.filters && spec_.is_validation()) throw UserError("filters are for training corpora");
    for (const auto& [key, transform] : TransformSettings::readers()) {
      if (keys_.given(key)) spec_.settings[key] = keys_.at(key).value();
    }
    for (const Side side : kSides) {
      if (keys_.given(side_option(side, "prefix"))) spec_.prefix[side] = own_.prefix[side];
      if (keys_.given(side_option(side, "suffix"))) spec_.suffix[side] = own_.suffix[side];
      if (keys_.given(side_option(side, "lang"))) spec_.language[side] = own_.language[side];
    }
    return spec_;
  }

 private:
  static Words words_of(const std::string& key, const YAML::Node& value) {
    if (value.IsScalar()) return {value.Scalar()};
    const auto is_scalar = [](const YAML::Node& item) { return item.IsScalar(); };
    if (!value.IsSequence() || !std::all_of(value.begin(), value.end(), is_scalar)) {
      throw UserError(fmt::format("{} takes a value or a list of values", key));
    }
    Words words;
    for (const YAML::Node& item : value) words.push_back(item.Scalar());
    return words;
  }

  void set(const std::string& key, const YAML::Node& value) {
    if (keys_.find(key) != nullptr) {
      if (keys_.given(key)) throw UserError(fmt::format("{} is given twice", key));
      if (!value.IsNull()) keys_.offer(key, words_of(key, value), OptionSource::kConfig);
    } else if (key == "path_align" || key == "path_txt") {
      if (value.IsNull()) return;
      throw UserError(fmt::format("{} ({}) is not supported; remove it", key,
                                  key == "path_txt" ? "language models" : "guided alignment"));
    } else {
      refuse_unknown(key);
    }
  }

  [[noreturn]] void refuse_unknown(const std::string& key) const {
    Words known;
    for (const Option& option : keys_.options()) known.push_back(option.name());
    const std::optional<std::string> nearest = nearest_name(key, known);
    throw UserError(fmt::format(
        "unknown key '{}'; {}", key,
        !nearest
            ? "a corpus takes path_src, path_tgt, path_tsv, path, tsv_columns, weight, filters, "
              "transforms, languages, prefixes and suffixes, and other options go at the top level"
            : fmt::format("did you mean '{}'?", *nearest)));
  }

  CorpusSpec spec_;
  FileLists files_;
  CorpusTransforms own_;
  Words filters_;
  OptionTable keys_;
};

YAML::Node load_data_yaml(const std::string& yaml) {
  try {
    return YAML::Load(yaml);
  } catch (const YAML::Exception& error) {
    throw UserError(fmt::format("-data is not valid YAML: {}", error.msg));
  }
}

}  // namespace

NamedFiles files_of_data_section(const std::string& yaml) {
  NamedFiles files;
  const YAML::Node section = load_data_yaml(yaml);
  if (!section.IsMap()) return files;
  for (const auto& item : section) {
    std::ranges::move(CorpusEntry("", {}).files_of(item.second), std::back_inserter(files));
  }
  return files;
}

std::vector<CorpusSpec> parse_data_section(const CorpusOptions& options) {
  const YAML::Node section = load_data_yaml(options.data);
  if (!section.IsMap()) {
    throw UserError(
        "-data takes named corpora, as in {corpus_1: {path_src: train.en, path_tgt: train.de}}; "
        "there is no preprocess step, so give raw text there or with -train_src and -train_tgt");
  }
  std::vector<CorpusSpec> specs;
  std::set<std::string> names;
  for (const auto& item : section) {
    const std::string name = item.first.Scalar();
    try {
      if (!names.insert(name).second) throw UserError("two corpora have this name");
      specs.push_back(CorpusEntry(name, options).parse(item.second));
    } catch (const UserError& error) {
      std::string_view message = error.what();
      if (message.starts_with('-')) message.remove_prefix(1);  // keys have no dash
      throw UserError(fmt::format("data: {}: {}", name, message));
    }
  }
  return specs;
}

}  // namespace onmt
